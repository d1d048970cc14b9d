"""Applies remedies while a module runs, so that tracing and export capture the rewritten ops."""

import contextlib
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from fuzz.remedies import applying
from fuzz.remedies.binding import op_name, read_call, tensors_in
from fuzz.remedies.calls import MODULES, AtenCall, example_size, uncaptured
from fuzz.remedies.functions import SeenCall, alone, definition, routing
from fuzz.remedies.ordinary import InOrdinaryOps
from fuzz.remedies.sites import Site, users_site

Forward = Callable[..., Any]
_redispatch = getattr(torch.overrides, "redispatch_function", applying.redispatch_function)


@dataclass(frozen=True)
class _Outer:
    """A call of a Python function whose body is running."""

    func: Any
    site: Site | None = None


_running: list[_Outer] = []


@contextlib.contextmanager
def running(func: Any, site: Site | None = None) -> Iterator[None]:
    _running.append(_Outer(func, site))
    try:
        yield
    finally:
        _running.pop()


@dataclass(frozen=True)
class Written:
    """A remedy as a script has it."""

    functions: tuple[str, ...]  # the source of each
    wrappers: tuple[str, ...]  # expressions for a new `model.forward`
    bakes_sizes: bool = False


class Remedy(ABC):
    """Computes what a model's torch functions compute, in a way that converts."""

    #: The calls that it saw, once this is set to a list.
    seen: list[SeenCall] | None = None

    @abstractmethod
    def forward_of(self, model: torch.nn.Module) -> Forward:
        """The model's present `forward`, with the remedy."""

    @abstractmethod
    def written(self, later: Sequence["Remedy"]) -> Written:
        """Its source, for the calls that were `seen`. The `later` remedies saw the calls that it made."""


def apply_remedies(model: torch.nn.Module, remedies: Sequence[Remedy]) -> torch.nn.Module:
    """Patches `model.forward` in place, so names and state are kept. Each remedy sees the calls of those before it."""
    for remedy in remedies:
        model.forward = remedy.forward_of(model)
    return model


class Rewrite(TorchFunctionMode, contextlib.ContextDecorator, Remedy):
    """Runs what `rewrite` writes for each call of one op. The call is kept if that raises or changes a type."""

    def __init__(self, op: str, rewrite: Callable[[AtenCall], str | None], name: str) -> None:
        super().__init__()
        self.op, self.rewrite, self.name = op, rewrite, name

    def forward_of(self, model: torch.nn.Module) -> Forward:
        return self(model.forward)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op_name(func), kwargs or {}
        # A method such as `unflatten` ends in a builtin, which torch reports as that same method.
        is_method = name in ("unflatten", "resize") and getattr(torch.Tensor, name, None) is func
        if inspect.isfunction(func) and not is_method and not any(func is outer.func for outer in _running):
            with running(func, self._site(func, args, kwargs)), self:
                return _redispatch(func, types, args, kwargs)
        if name != self.op:
            return func(*args, **kwargs)
        seen, rewritten = self._tried(func, args, kwargs)
        if self.seen is not None:
            site = _running[0].site if _running else self._site(func, args, kwargs)
            self.seen.append(replace(seen, within=tuple(outer.func for outer in _running), site=site))
        return rewritten if seen.body else func(*args, **kwargs)

    def _site(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Site | None:
        return None if self.seen is None else users_site(func, args, kwargs)

    def _tried(self, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[SeenCall, Any]:
        kept = SeenCall(func, tuple(args), kwargs, None, "")
        try:
            result = args[0] if applying.writes_in_place(self.op) else _own_result(func, args, kwargs)
            kept = replace(kept, call=(call := AtenCall(func, *read_call(func, args, kwargs), result)))
            seen = replace(kept, body=self.rewrite(call) or "")
            rewritten = _function(alone("replacement", [seen]))(*args, **kwargs) if seen.body else None
        except Exception:  # torch may raise any type; a rewrite that raises does not apply
            return kept, None
        is_right = list(map(_type_key, tensors_in(rewritten))) == list(map(_type_key, tensors_in(result)))
        return seen if is_right else kept, rewritten

    def written(self, later: Sequence[Remedy]) -> Written:
        seen, functions, wrappers = self.seen or [], list[str](), list[str]()
        for key in dict.fromkeys(_group(item) for item in seen if item.body):
            own = [item for item in seen if _group(item) == key]
            replaced = list(dict.fromkeys(item.func for item in own if item.body))
            replacement = name = self.name + (f"_{len(functions) + 1}" if functions else "")
            functions.append(definition(name, own))
            if others := [item for item in seen if item.func in replaced and _group(item) != key]:
                replacement = f"lambda *args, **kwargs: {name}(*args, **kwargs) if {routing(own, others)} else None"
            outer = dict.fromkeys(func for item in own if item.body for func in item.within)
            inside = _listed([func for func in outer if inspect.isfunction(func) and func not in replaced])
            arguments = [replacement, _listed(replaced), *([f"inside={inside}"] if inside != "[]" else [])]
            wrappers.append(f"Replace({', '.join(arguments)})(model.forward)")
        bakes_sizes = any(item.body and item.call and item.call.bakes_sizes for item in seen)
        return Written(tuple(functions), tuple(wrappers), bakes_sizes)


def _group(item: SeenCall) -> Any:
    """Calls of one group can share a signature."""
    return item.call and (
        item.call.form.order,
        item.call.form.unpacked,
        item.call.form.keywords,
        item.call.form.ignored,
    )


@functools.lru_cache(maxsize=1024)
def _function(source: str) -> Any:
    scope = MODULES | {InOrdinaryOps.__name__: InOrdinaryOps}
    exec(compile(source, "<remedy>", "exec"), scope)
    return scope["replacement"]


def _own_result(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What the call gives, without a trace of it in the captured program."""
    if any(isinstance(leaf, torch.SymInt) for leaf in tree_leaves((args, kwargs))):
        return _at_example_sizes(func, args, kwargs)
    if torch.compiler.is_exporting():  # export has no real tensors, and removes this call if it goes unused
        return func(*args, **kwargs)
    with uncaptured(), torch.random.fork_rng(devices=[]):
        return func(*args, **kwargs)


def _at_example_sizes(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The result on zeros. Many ops would make export fix a dynamic size that they are given."""

    def example(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return torch.zeros(list(map(example_size, value.shape)), dtype=value.dtype)
        return example_size(value)

    with contextlib.suppress(Exception), uncaptured(), torch.random.fork_rng(devices=[]):
        return func(*tree_map(example, args), **tree_map(example, kwargs))
    return func(*args, **kwargs)  # a size depends on the data, or the op refuses zeros


def _type_key(tensor: torch.Tensor) -> tuple[torch.dtype, list[int | None]]:
    """The dtype and shape in a comparable form. Comparing export's symbolic sizes directly would make them static."""
    with uncaptured():
        return tensor.dtype, list(map(example_size, tensor.shape))


def _listed(functions: Sequence[Any]) -> str:
    return f"[{', '.join(map(_source_of, functions))}]"


def _source_of(func: Any) -> str:
    """An expression for the very object that a mode is given."""
    if isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return f"torch.ops.{func}"
    name = f"{func.__self__.__name__}.__get__" if func.__name__ == "__get__" else func.__name__
    spaces = ("torch", "F", "torch.Tensor", "torch._C._nn", "torch._VF")
    named = (torch.overrides.resolve_name(func) or "").replace("torch.nn.functional", "F")
    for source in [*(f"{space}.{name}" for space in spaces), named]:
        with contextlib.suppress(AttributeError, SyntaxError):
            if eval(source, MODULES) == func:
                return source
    raise ValueError(f"torch has no name for {func}")
