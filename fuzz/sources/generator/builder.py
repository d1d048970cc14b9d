"""A case under construction. Each step runs as it is added, so eager PyTorch is the only shape rule."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fuzz.case.dtypes import DTYPES, kind
from fuzz.case.model import Body, Case, CaseError, Step, Tensor, full_name
from fuzz.case.profile import Profile
from fuzz.eager.aliasing import MAY_COPY, memory_of
from fuzz.eager.arrays import dtype_name, encode_number
from fuzz.eager.operators import find_operator, named_arguments, with_arguments
from fuzz.eager.run import run_step
from fuzz.eager.uninitialised import call_zeroed
from fuzz.sources.generator import values
from fuzz.sources.generator.choices import Choices, Chooser, grouped
from fuzz.sources.generator.values import ANY, Domain

_RANKS = (0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 7)
_LARGEST = 1e4  # larger values mostly test overflow, which is left to `extreme` cases


class Rejected(Exception):
    """This step cannot be part of this case."""


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    tensor: torch.Tensor

    @property
    def shape(self) -> list[int]:
        return list(self.tensor.shape)

    @property
    def rank(self) -> int:
        return self.tensor.dim()

    @property
    def dtype(self) -> str:
        return dtype_name(self.tensor.dtype)

    @property
    def kind(self) -> str:
        return kind(self.dtype)


class Builder(Choices):
    """Draws tensors and adds steps. A `kinds` argument lists dtype kinds by initial: "fib" is float, int or bool."""

    def __init__(self, chooser: Chooser, profile: Profile) -> None:
        super().__init__(chooser)
        self.profile = profile
        self.gradients = self.chance(profile.gradients, simplest=False)
        self.special = not self.gradients and self.chance(profile.special)
        self.empty = self.chance(profile.empty)
        self.half = not self.gradients and self.chance(profile.half)
        self.extreme = not self.gradients and self.chance(profile.extreme)
        self.side = 0  # if not 0, the size of every axis: some idioms need square shapes
        self.tensors: dict[str, Tensor] = {}
        self.steps: list[Step] = []
        self.results: list[Value] = []
        self.leaves: list[Value] = []
        self.pinned: Value | None = None  # if set, what the next call of `operand` returns
        self.flaw = ""  # how the idiom that is being added should differ from its usual form
        self.kept: list[str] = []  # values that are outputs even if a later step reads them
        self._values: dict[str, Any] = {}
        self._unwritable: set[int] = set()
        self._any_role = False

    # Leaves

    @grouped
    def shape(self, low: int = 0, high: int = 7) -> list[int]:
        ranks = [rank for rank in _RANKS if low <= rank <= min(high, self.profile.max_rank)]
        if not ranks:
            raise Rejected
        shape = [self.size() for _ in range(self.pick(ranks))]
        for axis in range(len(shape)):
            if math.prod(shape) > self.profile.max_elements // 2:
                shape[axis] = self.between(1, 2)
        return shape

    def has_flaw(self, flaw: str) -> bool:
        """Whether to put this flaw in this part of an idiom: usually if it is the chosen flaw, and seldom if not."""
        return self.chance(0.7 if self.flaw == flaw else 0.25 if self.flaw == "several" else 0.03)

    def size(self) -> int:
        if self.flaw == "widen" and self.flag():
            return 1
        return 0 if self.empty and self.chance(0.3) else self.side or self.pick(self.profile.sizes)

    def dtype(self, kinds: str = "fib") -> str:
        dtypes = _of_kinds(self.profile.dtypes, kinds)
        if not dtypes:
            raise Rejected
        dtype = self.pick(dtypes)
        return "float16" if self.half and dtype == "float32" and self.chance(0.9) else dtype

    @grouped
    def tensor(self, shape: Sequence[int], dtype: str, constant: float = 0.5, domain: Domain = ANY) -> Value:
        """A new leaf, which is a constant with the given chance and otherwise an input."""
        if math.prod(shape) > self.profile.max_elements or min(shape, default=0) < 0:
            raise Rejected
        if kind(dtype) == "complex":  # a model's inputs are real
            return self.add("complex", *(self.tensor(shape, "float32", constant, domain) for _ in range(2)))
        data = values.fill(self, list(shape), dtype, domain, self.special)
        if self.extreme and kind(dtype) == "float" and domain.is_open and self.chance(0.7 - constant / 2):
            data = values.scaled(self, data, dtype)
        return self.literal(data, dtype, constant)

    def literal(self, data: Any, dtype: str, constant: float = 1) -> Value:
        """A new leaf with these values, which is a constant with the given chance and otherwise an input."""
        array = np.asarray(data).astype({"float": np.float64, "int": np.int64, "bool": np.bool_}[kind(dtype)])
        if array.ndim > self.profile.max_rank:
            raise Rejected
        constant = 0.5 if self._any_role else constant
        can_feed = self.profile.scalar_inputs or bool(array.ndim and array.size)
        role = "constant" if not can_feed or self.chance(constant) else "input"
        tracked = self.gradients and kind(dtype) == "float" and constant < 1 and self.chance(0.7)
        flat = list(map(encode_number, array.ravel().tolist())) if self.special else array.ravel().tolist()
        role = "input" if tracked else role
        name = f"{'x' if role == 'input' else 'c'}{len(self.tensors)}"
        self.tensors[name] = Tensor(role=role, dtype=dtype, shape=list(array.shape), data=flat, requires_grad=tracked)
        tensor = self._values[name] = torch.tensor(array, dtype=getattr(torch, dtype), requires_grad=tracked)
        self._unwritable.add(memory_of(tensor))
        self.leaves.append(Value(name, tensor))
        return self.leaves[-1]

    def indices(self, shape: Sequence[int], limit: int, negative: bool = False) -> Value:
        if limit < 1:
            raise Rejected
        data = self.random.integers(-limit if negative and self.flag() else 0, limit, shape)
        return self.literal(data, "int64", constant=0.6)

    # Operands

    @grouped
    def operand(self, kinds: str = "fib", low: int = 0, high: int = 7, domain: Domain = ANY) -> Value:
        """A value with a rank from `low` to `high`: mostly the newest that fits, so that steps form a chain."""

        def fits(value: Value) -> bool:
            return value.kind[0] in kinds and low <= value.rank <= high and domain.holds(value.tensor)

        pinned, self.pinned = self.pinned, None
        if pinned is not None:
            as_float = pinned.kind == "complex" and "f" in kinds and low <= pinned.rank <= high
            if not (as_float or fits(pinned)):
                raise Rejected
            return pinned
        if self.results and self.chance(0.85) and fits(self.results[-1]):
            return self.results[-1]
        if self.chance(0.85) and (earlier := self.earlier(fits)):
            return earlier
        return self.tensor(self.shape(low, high), self.dtype(kinds), 0.1 if self.steps else 0.04, domain)

    def earlier(self, fits: Callable[[Value], bool]) -> Value | None:
        """One of the last few inputs and results that fits, at random."""
        inputs = [value for value in self.leaves if self.tensors[value.name].role == "input"]
        return next((value for value in self.shuffled((inputs + self.results)[-4:]) if fits(value)), None)

    @grouped
    def partner(self, x: Value, kinds: str = "", domain: Domain = ANY, widen: bool = True) -> Value:
        """A tensor that broadcasts with `x`. It has the dtype of `x`, unless other `kinds` are allowed."""

        def fits(value: Value) -> bool:
            pairs = zip(reversed(x.shape), reversed(value.shape), strict=False)
            shaped = all(theirs in (1, ours) or (widen and ours == 1) for ours, theirs in pairs)
            typed = value.dtype == x.dtype or value.kind[0] in kinds
            return shaped and typed and (widen or value.rank <= x.rank) and domain.holds(value.tensor)

        if self.chance(0.3) and (earlier := self.earlier(fits)):
            return earlier
        mixed = kinds and (x.kind[0] not in kinds or self.chance(0.12))
        return self.tensor(self.broadcast(x.shape, widen), self.dtype(kinds) if mixed else x.dtype, 0.5, domain)

    def broadcast(self, shape: list[int], widen: bool = True) -> list[int]:
        """A shape that broadcasts with `shape`. With `widen`, the result of that may be larger than `shape`."""
        style = self.between(0, 9)
        if style < 4:
            return list(shape) if style else []
        other = [1 if self.chance(0.35) else size for size in shape[self.between(0, len(shape)) if style < 7 else 0 :]]
        if widen:
            tail = shape[len(shape) - len(other) :]
            other = [
                self.size() if ours == 1 and self.chance(0.3) else size for ours, size in zip(tail, other, strict=True)
            ]
            if style == 9:
                other = [self.one_of(1, 1, 2) for _ in range(self.between(1, 2))] + other
        return other

    def scalar(self, x: Value, domain: Domain = ANY, promote: bool = True) -> Any:
        if self.special and x.kind == "float" and domain is ANY and self.chance(0.4):
            return self.one_of(-math.inf, math.inf)
        if self.extreme and x.kind == "float" and domain in (ANY, values.NONZERO) and self.chance(0.4):
            return values.extreme_scalar(self, x.dtype)
        return values.scalar(self, self.one_of("float", "int") if promote and self.chance(0.15) else x.kind, domain)

    def axis(self, rank: int) -> int:
        """A random axis, negative half of the time. A 0-dim tensor takes 0 and -1."""
        return self.between(-max(rank, 1), max(rank, 1) - 1)

    def maybe_negative(self, index: int, length: int, share: float = 0.5) -> int:
        """The index, which is written as a negative one with the chance `share`."""
        return index - length if self.chance(share) else index

    def axes(self, rank: int, count: int = 0) -> list[int]:
        rank = max(rank, 1)
        chosen = self.shuffled(range(rank))[: count or self.one_of(1, 1, 2, rank)]
        return [axis - rank if self.chance(0.35) else axis for axis in chosen]

    def writable(self, x: Value) -> bool:
        return not self.gradients and memory_of(x.tensor) not in self._unwritable and 0 not in x.tensor.stride()

    # Steps

    def add(self, op: str, *args: Any, **kwargs: Any) -> Value:
        """Runs `aten.<op>` and returns its first result, or raises `Rejected` and leaves the case unchanged."""
        return self.add_all(op, *args, **kwargs)[0]

    def add_all(self, op: str, *args: Any, **kwargs: Any) -> list[Value]:
        op = op if op.startswith("operator.") else full_name(op)
        known = self.profile.ops is None or op in self.profile.ops
        if not known or len(self.steps) >= self.profile.max_steps:
            raise Rejected
        step = Step([], op, _encoded(list(args)), {key: _encoded(value) for key, value in kwargs.items()})
        step = with_arguments(step, named_arguments(step))
        results = self._run(step)
        names = self._result_names(len(results))
        self._values.update(zip(names, results, strict=True))
        self.steps.append(replace(step, out=names if isinstance(results, list) else names[0]))
        made = [Value(name, result) for name, result in zip(names, results, strict=True)]
        computed = {id(result) for result in _without_placeholders(step, results) if isinstance(result, torch.Tensor)}
        tensors = [value for value in made if id(value.tensor) in computed]
        self.results += tensors if len(tensors) < 2 else self.shuffled(tensors)
        if step.name in MAY_COPY:
            touched = (self._values[name] for name in step.operands + names)
            self._unwritable.update(memory_of(value) for value in touched if isinstance(value, torch.Tensor))
        return made

    def add_control_flow(self, op: str, args: list[Any], bodies: list[Body]) -> list[Value]:
        """As `add_all`, for a `cond` or a loop."""
        names = self._result_names(len(bodies[-1].outputs))
        step, known = Step(names, op, _encoded(args), bodies=bodies), dict(self._values)
        try:
            run_step(step, known, call_zeroed)
        except (CaseError, RuntimeError, IndexError):
            raise Rejected from None
        computed = [value for name, value in known.items() if name in names or name not in self._values]
        if len(self.steps) >= self.profile.max_steps or not all(map(self._acceptable, computed)):
            raise Rejected
        self._values.update((name, known[name]) for name in names)
        self.steps.append(step)
        made = list(map(self.value, names))
        self.results += made
        return made

    def _result_names(self, count: int) -> list[str]:
        first = sum(len(earlier.outs) for earlier in self.steps)
        return [f"t{first + index}" for index in range(count)]

    def apart(self, build: Callable[[], list[Value]]) -> Body:
        """The steps that `build` adds and the values that it returns, with no inputs yet. The case gets its leaves.

        Those steps cannot write into what was there before.
        """
        steps, results, kept, unwritable = self.steps, self.results, list(self.kept), self._unwritable
        self.steps, self.results = list(steps), list(results)
        self._unwritable = unwritable | {memory_of(value.tensor) for value in results}
        try:
            outputs = [value.name for value in build()]
            return Body([], self.steps[len(steps) :], outputs)
        finally:
            self.steps, self.results, self.kept = steps, results, kept
            self._unwritable = unwritable | {memory_of(value.tensor) for value in self.leaves}

    def value(self, name: str) -> Value:
        return Value(name, self._values[name])

    def _run(self, step: Step) -> Sequence[Any]:
        """A list for an op that returns several results, else a tuple of one."""
        if step.writes:
            target, *others = (self._values[name] for name in step.operands)
            shared = any(isinstance(value, torch.Tensor) and memory_of(value) == memory_of(target) for value in others)
            if shared or not self.writable(Value("", target)):
                raise Rejected
        return self._results(step, self._values)

    def _results(self, step: Step, known: dict[str, Any]) -> Sequence[Any]:
        target = known[step.operands[0]] if step.writes else None
        before = None if target is None else target.clone()
        caught: list[Any] = []
        try:
            run_step(step, known, lambda call, args, kwargs: caught.append(call_zeroed(call, args, kwargs)))
            results = list(caught[0]) if isinstance(caught[0], (list, tuple)) else (caught[0],)
            if 0 < len(results) <= 6 and all(map(self._acceptable, _without_placeholders(step, results))):
                return results
        except (RuntimeError, IndexError, ValueError, TypeError, ZeroDivisionError):
            pass
        if target is not None and before is not None and target.shape == before.shape:
            target.copy_(before)
        raise Rejected

    def _acceptable(self, result: Any) -> bool:
        if not isinstance(result, torch.Tensor):
            return result is not None
        count = result.numel()
        if result.dim() > self.profile.max_rank or count > self.profile.max_elements:
            return False
        if dtype_name(result.dtype) not in DTYPES or not count:
            return not count and self.empty
        if self.special or result.dtype == torch.bool:
            return True
        size = result.detach().abs().max().item()
        return math.isfinite(size) if self.extreme else size <= _LARGEST

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Swallows `Rejected`. The steps added before it stay, since half of an idiom is still a program."""
        with contextlib.suppress(Rejected):
            yield
        self.pinned = None

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Takes back the leaves and the steps of a block that raises `Rejected`. It cannot take back a write."""
        saved = dict(self.tensors), list(self.steps), list(self.results), list(self.leaves), set(self._unwritable)
        try:
            yield
        except Rejected:
            self.tensors, self.steps, self.results, self.leaves, self._unwritable = saved
            raise

    @contextlib.contextmanager
    def any_roles(self) -> Iterator[None]:
        """Each leaf that the block makes is a constant or an input with an even chance."""
        self._any_role = True
        try:
            yield
        finally:
            self._any_role = False

    @contextlib.contextmanager
    def any_rank(self) -> Iterator[None]:
        profile, self.profile = self.profile, replace(self.profile, max_rank=max(_RANKS))
        try:
            yield
        finally:
            self.profile = profile

    def case(self, outputs: list[str]) -> Case:
        used = {name for step in self.steps for name in step.operands}
        return Case({name: tensor for name, tensor in self.tensors.items() if name in used}, self.steps, outputs)


@functools.cache
def _of_kinds(dtypes: tuple[str, ...], kinds: str) -> list[str]:
    return [dtype for dtype in dtypes if kind(dtype)[0] in kinds]


def _without_placeholders(step: Step, results: Sequence[Any]) -> Sequence[Any]:
    """Leaves out the empty tensors that stand for results which an op did not compute, as batch norm's statistics."""
    if len(results) < 2 or len(find_operator(step.op).call._schema.returns) < 2:  # type: ignore[attr-defined]
        return results
    is_empty = [isinstance(result, torch.Tensor) and not result.numel() for result in results]
    return results if is_empty[0] else [result for result, empty in zip(results, is_empty, strict=True) if not empty]


def _encoded(argument: Any) -> Any:
    if isinstance(argument, (list, tuple)):
        return [_encoded(item) for item in argument]
    return f"%{argument.name}" if isinstance(argument, Value) else encode_number(argument)
