"""The call that a rewrite is given. It notes what the rewrite reads, since the source holds only for such calls."""

import ast
import contextlib
import functools
import inspect
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fuzz.eager.operators import python_binding
from fuzz.remedies.binding import Form, op_name, parameters_of, tensors_in

#: The modules that a rewrite's source may use, with the statements that import them.
MODULES = {"torch": torch, "F": torch.nn.functional, "math": math}
IMPORTS = {"torch": "import torch", "F": "import torch.nn.functional as F", "math": "import math"}
#: Where torch has its public functions, by the prefix of their ops' names.
_SPACES = (("torch", ""), ("F", ""), ("torch.fft", "fft_"), ("torch.linalg", "linalg_"), ("torch.special", "special_"))
_SIZES = (torch.Tensor, torch.SymInt)  # as tracing and export pass them


@dataclass(eq=False)
class AtenCall:
    """One call of an ATen operator. Expressions are Python source over its parameters, of which `self` is `input`."""

    func: Any  # the function that was called
    op: Any
    args: dict[str, Any]  # those that were given, as they were given
    form: Form
    result: Any  # read only its dtype, shape and layout
    #: What is true of this call, and whether a script must test it even if it is true of all the model's calls.
    conditions: dict[str, bool] = field(default_factory=dict)
    bakes_sizes: bool = False  # whether the source makes a size constant

    @property
    def name(self) -> str:
        return op_name(self.op)

    @functools.cached_property
    def parameters(self) -> dict[str, Any]:
        return parameters_of(self.op)

    @property
    def first(self) -> str:
        return next(iter(self.parameters))

    def takes_tensors(self, name: str) -> bool:
        return "Tensor" in str(self.parameters[name].type)

    def default(self, name: str) -> Any:
        parameter = self.parameters[name]
        value, kind = parameter.default_value, str(parameter.real_type)
        if value is not None and ("ScalarType" in kind or "MemoryFormat" in kind):  # a schema has these as numbers
            return torch.int64 if "ScalarType" in kind else torch.contiguous_format
        return tuple(value) if isinstance(value, list) else value

    def value(self, expression: str) -> Any:
        """Notes nothing, so the source must not depend on the answer."""
        given = {name: self.args[name] if name in self.args else self.default(name) for name in self.parameters}
        with contextlib.nullcontext() if torch.compiler.is_exporting() else uncaptured():
            return eval(_compiled(expression), MODULES | given)

    def when(self, condition: str, needed: bool = False) -> bool:
        """Tests a condition. It is `needed` if the source could be silently wrong for a call that differs in it."""
        holds = bool(self.value(condition))
        noted = condition if holds else _negated(condition)
        self.conditions[noted] = needed or self.conditions.get(noted, False)
        return holds

    def fixed(self, expression: str) -> Any:
        """The value, for source that holds only at that value. A sequence becomes a list, and a size an int."""
        value = self.value(expression)
        is_sequence = isinstance(value, (list, tuple))
        self.bakes_sizes |= isinstance(value, torch.Size) or any(
            isinstance(item, _SIZES) for item in (value if is_sequence else [value])
        )
        value = _plain(value)
        if value is None or isinstance(value, bool):
            condition = f"{expression} is None" if value is None else expression if value else f"not {expression}"
        else:
            condition = (
                f"list({expression}) == {literal(value)}" if is_sequence else f"{expression} == {literal(value)}"
            )
        self.conditions[condition] = True
        return value

    def is_list(self, name: str) -> bool:
        return self.when(f"isinstance({name}, (list, tuple))")

    def per_axis(self, name: str, axes: int) -> str:
        """An expression for a list with an item for each axis. Torch repeats a single number."""
        if not self.is_list(name):
            return f"[{name}] * {axes}" if axes > 1 else f"[{name}]"
        return name if self.when(f"len({name}) == {axes}", needed=axes > 1) else f"list({name}) * {axes}"

    def tensors(self) -> list[str]:
        """The parameters that are given one tensor."""
        return [name for name in self.parameters if self.takes_tensors(name) and self.when(f"torch.is_tensor({name})")]

    def result_dtype(self) -> torch.dtype:
        """The dtype of the first result. What decides it is fixed."""
        has_floats = any(tensor.is_floating_point() for tensor in tensors_in(self.args))
        for name, parameter in self.parameters.items():
            value, is_operand = self.args.get(name), self.takes_tensors(name) or "number" in str(parameter.type)
            if "ScalarType" in str(parameter.real_type):
                self.fixed(name)
            elif self.takes_tensors(name) and isinstance(value, (list, tuple)):
                self.fixed(f"[x.dtype for x in {name} if x is not None]")
            elif self.takes_tensors(name) and self.when(f"torch.is_tensor({name})"):
                self.fixed(f"{name}.dtype")
            elif isinstance(value, (int, float)) and is_operand and not has_floats:
                self.when(f"isinstance({name}, float)", needed=True)
        return tensors_in(self.result)[0].dtype

    def again(self, function: str = "", /, **changes: str | None) -> str:
        """A call of the operator, or of `function`, with these expressions as arguments. None leaves one out."""
        function = function or function_source(self.func, self.op)
        arguments = []
        for name, parameter in self.parameters.items():
            if (expression := changes.get(name, name)) is not None:
                by_name = parameter.kwarg_only or parameter.has_default_value()
                arguments.append(f"{name}={expression}" if by_name else expression)
        if function.startswith("."):  # a method
            function = atom(arguments.pop(0)) + function
        return f"{function}({', '.join(arguments)})"

    def returning(self, expression: str, each: Sequence[str]) -> str:
        """Statements that return the results of `expression`, each changed as by "{}.squeeze(0)"."""
        if isinstance(self.result, torch.Tensor) and each[0].count("{}") == 1:
            return f"return {each[0].format(atom(expression) if each[0] != '{}' else expression)}"
        names = ["result"] if isinstance(self.result, torch.Tensor) else [f"result{n}" for n in range(len(each))]
        changed = [text.replace("{}", name) for text, name in zip(each, names, strict=True)]
        return f"{', '.join(names)} = {expression}\nreturn {self.packed(changed)}"

    def packed(self, results: Sequence[str]) -> str:
        """An expression for these results, in the container that the op returns."""
        if isinstance(self.result, torch.Tensor):
            return results[0]
        listed, kind = ", ".join(results), type(self.result)
        if kind.__module__ == "torch.return_types":
            return f"torch.return_types.{kind.__name__}([{listed}])"
        return f"[{listed}]" if kind is list else f"{listed}," if len(results) == 1 else listed


@functools.lru_cache(maxsize=4096)
def _compiled(expression: str) -> Any:
    return compile(expression, "<remedy>", "eval")


@functools.lru_cache(maxsize=4096)
def _negated(condition: str) -> str:
    node = ast.parse(condition, mode="eval").body
    opposites = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is}
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in opposites:
        node.ops = [opposites[type(node.ops[0])]()]
        return ast.unparse(node)
    return ast.unparse(node.operand if isinstance(node, ast.UnaryOp) else ast.UnaryOp(ast.Not(), node))


def atom(expression: str) -> str:
    """The expression, in brackets if a method call on it needs them."""
    node = ast.parse(expression, mode="eval").body
    return expression if isinstance(node, (ast.Name, ast.Call, ast.Attribute, ast.Subscript)) else f"({expression})"


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    with uncaptured():
        return value.item() if isinstance(value, torch.Tensor) else int(value) if type(value) is torch.SymInt else value


def example_size(size: Any) -> Any:
    """What export's example has for a dynamic size, or None if that depends on the data. Any other value as it is."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def literal(value: Any) -> str:
    """Source for a plain value. Raises TypeError for any other."""
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, (str, torch.device)):
        return json.dumps(value) if isinstance(value, str) else f"torch.device({json.dumps(str(value))})"
    if value is None or isinstance(value, (int, float, complex, torch.dtype, torch.layout, torch.memory_format)):
        return repr(value)
    raise TypeError(f"a {type(value).__name__} is no plain value")


def function_source(func: Any, op: Any) -> str:
    """How to call `op` in the place of `func`. A method starts with a dot."""
    if isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return f"torch.ops.{op}"
    return python_function(op_name(op)) or f"torch.ops.{op}"


@functools.cache
def python_function(name: str) -> str:
    """Torch's function for the op of this name, a public one if possible. Only these follow a traced size."""
    for space, prefix in _SPACES:
        found = getattr(eval(space, MODULES), name.removeprefix(prefix), None) if name.startswith(prefix) else None
        if inspect.isbuiltin(found) or found is torch.nn.functional.pad:
            return f"{space}.{name.removeprefix(prefix)}"
    if inspect.ismethoddescriptor(getattr(torch.Tensor, name, None)):
        return f".{name}"
    return f"torch.{binding}" if (binding := python_binding(name)) else ""


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """Runs code on real tensors, hidden from tracing and export."""
    tracing, set_tracing = torch._C._get_tracing_state(), vars(torch._C)["_set_tracing_state"]
    set_tracing(None)
    try:
        with _disable_current_modes(), contextlib.ExitStack() as popped:
            while torch._C._len_torch_function_stack():
                popped.enter_context(torch.overrides._pop_mode_temporarily())
            yield
    finally:
        set_tracing(tracing)
