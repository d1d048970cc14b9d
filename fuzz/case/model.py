"""What a case is. Standard library only, since workers in other environments import it.

Everything here is treated as immutable: an edit makes a new object with `dataclasses.replace`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from fuzz.case.strides import restrided

FORMAT = 3  # the newest; a case is written in the oldest that can hold it
#: The `origin` of a user's model and of every part of it. An overflow, or a size that tracing fixed, is a fault there.
USER_MODEL = "model"
#: The `origin` of a case that is judged like any other, but holds numbers from a user's model.
USER_DATA = "user-data"

#: The only steps that are not ATen operators: control flow, arithmetic on sizes, profiler markers and quantised ops.
COND, WHILE_LOOP = "higher_order.cond", "higher_order.while_loop"
SCALAR_OPS = frozenset(f"operator.{name}" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg"))
PROFILER_OPS = frozenset(
    {"profiler._record_function_enter_new.default", "profiler._record_function_exit._RecordFunction"}
)
_PT2E_OPS = frozenset(
    f"quantized_decomposed.{name}"
    for name in """
    quantize_per_tensor.default quantize_per_tensor.tensor quantize_per_tensor.tensor2 quantize_per_channel.default
    quantize_per_token.default quantize_per_channel_group.default
    dequantize_per_tensor.default dequantize_per_tensor.tensor dequantize_per_tensor.tensor2
    dequantize_per_channel.default dequantize_per_token.default dequantize_per_channel_group.default
    choose_qparams.tensor choose_qparams_symmetric.tensor choose_qparams_per_token.default
    choose_qparams_per_token_asymmetric.default
    """.split()
)
QUANTISED_OPS = _PT2E_OPS | {f"torchao.{verb}_affine.default" for verb in ("quantize", "dequantize", "choose_qparams")}
_REAL = r"(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|inf|nan)"
_COMPLEX_SCALAR = re.compile(rf"(?:-?{_REAL}[-+]|-)?{_REAL}j")  # as Python writes one: 1j, 0.5-2j


class CaseError(ValueError):
    """A case that cannot be used. The message says where it is wrong and why."""


class Role(StrEnum):
    INPUT = "input"  # fed at run time
    CONSTANT = "constant"  # baked into the model
    STATE = "state"  # kept by the model from call to call; its data is what the first call finds


#: The sizes that a dynamic axis allows: a list of them, or a range with `min` and, if it is bounded, `max`.
Sizes = list[int] | dict[str, int]


def allows(sizes: Sizes, size: int) -> bool:
    return size in sizes if isinstance(sizes, list) else sizes["min"] <= size <= sizes.get("max", size)


@dataclass(frozen=True, kw_only=True)
class Array:
    """A dtype and a shape, with flat row-major values as `data` or as base64 `bytes`, or with neither if unknown."""

    dtype: str
    shape: list[int]
    data: list[Any] | None = None
    bytes: str | None = None
    #: Its layout in memory, in elements; None if that is row-major. The values are row-major whatever this says.
    strides: list[int] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_values(self) -> bool:
        return self.data is not None or self.bytes is not None

    def reshaped(self, shape: list[int]) -> Self:
        """The same values in another shape. The layout stays if the rank does."""
        return replace(self, shape=shape, strides=restrided(self.shape, self.strides, shape))


@dataclass(frozen=True, kw_only=True)
class Tensor(Array):
    """A leaf of the program."""

    role: str  # a `Role`
    requires_grad: bool = False
    dynamic: dict[str, int] = field(default_factory=dict)  # by axis: a second size, at which the case runs again
    flexible: dict[str, Sizes] = field(default_factory=dict)  # by axis: what the compiled program must accept
    name: str | None = None  # of a constant, as `torch.nn` gives it: `0.weight`
    parameter: bool = False  # whether a constant is a parameter of its module, and not a buffer

    def as_input(self) -> Tensor:
        return replace(self, role=Role.INPUT, name=None, parameter=False)

    def spelled(self) -> Tensor:
        """With its values as `data` or `bytes`. A subclass that only refers to a torch tensor converts them here."""
        return self

    def varies(self, axis: int | None = None) -> bool:
        """Whether this axis, or any, may have another size in another call."""
        axes = self.dynamic.keys() | self.flexible.keys()
        return bool(axes) if axis is None else str(axis) in axes


@dataclass(frozen=True)
class Body:
    """A function that a `cond` or a loop calls. It sees only its inputs, and its names are its own."""

    inputs: list[str]
    steps: list[Step]
    outputs: list[str]


@dataclass(frozen=True)
class Step:
    out: str | list[str]
    op: str
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    bodies: list[Body] = field(default_factory=list, kw_only=True)  # as `fuzz.case.bodies` describes them

    @property
    def outs(self) -> list[str]:
        return [self.out] if isinstance(self.out, str) else self.out

    @property
    def name(self) -> str:
        """The op without its namespace and overload: `add` for `aten.add.Tensor`."""
        return self.op.split(".")[1]

    @property
    def writes(self) -> bool:
        """Whether the op writes into its first operand, by torch's naming rule (`add_`, `__ior__`)."""
        name = self.name
        return name.startswith("__i") and name != "__invert__" if name.endswith("__") else name.endswith("_")

    @property
    def is_quantised(self) -> bool:
        return self.op in QUANTISED_OPS

    @property
    def literals(self) -> list[Any]:
        """Every argument that is not a list, and every item of those that are."""
        return _flat([*self.args, *self.kwargs.values()])

    @property
    def operands(self) -> list[str]:
        """The names of the values that this step reads, in order, with repeats."""
        return references([*self.args, *self.kwargs.values()])

    def inner_steps(self) -> Iterator[Step]:
        """The steps of its bodies, and of theirs."""
        for body in self.bodies:
            for step in body.steps:
                yield step
                yield from step.inner_steps()

    def substitute(self, change: Mapping[str, Any]) -> Step:
        """This step with `change[name]` in place of each `%name` that it has."""
        kwargs = {key: _substitute(value, change) for key, value in self.kwargs.items()}
        return replace(self, args=_substitute(self.args, change), kwargs=kwargs)

    def renamed(self, names: Mapping[str, str]) -> Step:
        """This step with another name for each operand and result that `names` has."""
        outs = [names.get(name, name) for name in self.outs]
        out = outs[0] if isinstance(self.out, str) else outs
        return replace(self.substitute({name: f"%{names[name]}" for name in self.operands if name in names}), out=out)


@dataclass(frozen=True)
class Finding:
    """What a backend was seen to do with a case. It holds no time stamp or path."""

    backend: str | None = None
    version: str | None = None
    outcome: str | None = None
    signature: str | None = None
    family: str | None = None
    culprit: str | None = None
    summary: str | None = None
    link: str | None = None
    evidence: str | None = None
    symptom: str | None = None
    trigger: list[str] | None = None
    environment: Any = None
    #: What `symptom` and `trigger` say in words, as records; `fuzz.findings.stored` reads and writes it.
    facts: dict[str, Any] | None = field(default=None, kw_only=True)
    #: True for a part of a user's model in which made-up data has replaced every tensor's values.
    made_up_data: bool | None = field(default=None, kw_only=True)
    #: The kernels that the program called, where one backend has several sets of them.
    kernels: list[str] | None = field(default=None, kw_only=True)

    @property
    def backend_name(self) -> str:
        """Without its release and options. Empty if no backend is recorded."""
        return re.split("[@:]", self.backend or "")[0].strip()


@dataclass(frozen=True)
class Case:
    tensors: dict[str, Tensor]
    steps: list[Step]
    outputs: list[str]
    finding: Finding | None = None
    #: The calls after the first, each with the inputs in which it differs; `fuzz.case.calls` fills in the rest.
    calls: list[dict[str, Array]] = field(default_factory=list, kw_only=True)
    origin: str | None = field(default=None, kw_only=True)  # the source that made it, if not the generator

    @property
    def may_hold_user_data(self) -> bool:
        """Whether its tensors may hold a user's weights or inputs. Such a case is published only if the user asks.

        Code that rebuilds a case keeps `origin` and drops `finding`, so a lost mark never makes a case public.
        """
        made_up = self.finding is not None and self.finding.made_up_data
        return self.origin == USER_DATA or (self.origin == USER_MODEL and not made_up)

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if tensor.role == Role.INPUT}

    @property
    def states(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if tensor.role == Role.STATE}

    @property
    def tracked(self) -> list[str]:
        """The tensors whose gradient is asked for."""
        return [name for name, tensor in self.tensors.items() if tensor.requires_grad]

    @property
    def constants(self) -> set[str]:
        """The values that depend on no input and no state."""
        found = {name for name, tensor in self.tensors.items() if tensor.role == Role.CONSTANT}
        for step in self.steps:
            if found.issuperset(step.operands):
                found.update(step.outs)
        return found

    @property
    def has_strides(self) -> bool:
        later = (array for call in self.calls for array in call.values())
        return any(array.strides is not None for array in (*self.tensors.values(), *later))

    @property
    def has_names(self) -> bool:
        return any(tensor.name or tensor.parameter for tensor in self.tensors.values())

    @property
    def has_control_flow(self) -> bool:
        return any(step.bodies for step in self.steps)

    @property
    def all_steps(self) -> list[Step]:
        """With those inside bodies."""
        return [*self.steps, *(inner for step in self.steps if step.bodies for inner in step.inner_steps())]

    @property
    def is_quantised(self) -> bool:
        """Whether it has a quantised op, or uint16, which torch has little other use for."""
        has_uint16 = any(tensor.dtype == "uint16" for tensor in self.tensors.values())
        return has_uint16 or any(step.is_quantised for step in self.all_steps)

    @property
    def has_complex_scalars(self) -> bool:
        return any(is_complex_scalar(literal) for step in self.all_steps for literal in step.literals)

    def producer(self, name: str) -> Step | None:
        return next((step for step in self.steps if name in step.outs), None)

    def __str__(self) -> str:
        from fuzz.case.display import case_text  # that module imports this one

        return case_text(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """How Hypothesis prints a failing case, and how IPython shows one."""
        with printer.indent(4):
            for line in str(self).splitlines():
                printer.break_()
                printer.text(line)
        printer.break_()


def full_name(short: str) -> str:
    """The full name of an op that is written without `aten.` and `.default`."""
    return f"aten.{short}" if "." in short else f"aten.{short}.default"


def is_reference(argument: Any) -> bool:
    return isinstance(argument, str) and argument.startswith("%")


def is_complex_scalar(argument: Any) -> bool:
    return isinstance(argument, str) and _COMPLEX_SCALAR.fullmatch(argument) is not None


def references(argument: Any) -> list[str]:
    return [item[1:] for item in _flat(argument) if isinstance(item, str) and item.startswith("%")]


def _flat(argument: Any) -> list[Any]:
    if not isinstance(argument, list):
        return [argument]
    items = []
    for item in argument:
        if isinstance(item, list):
            items += _flat(item)
        else:
            items.append(item)
    return items


def _substitute(argument: Any, change: Mapping[str, Any]) -> Any:
    if isinstance(argument, list):
        return [_substitute(item, change) for item in argument]
    return change.get(argument[1:], argument) if is_reference(argument) else argument
