"""Builds a program for the crate: calls of Burn's methods on named tensors. Standard library only."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

from fuzz.backends.lowering import Operand, Row, require

MAX_RANK = 5  # the highest that the crate has compiled in
_KINDS = ("bool", "int", "float")  # in torch's order of promotion
_DTYPES = {"bool": "bool", "int": "int64", "float": "float32"}


@dataclass(frozen=True)
class MethodCall:
    results: list[str]
    method: str
    arguments: list[Any]
    rank: int  # of the first result


@dataclass
class ProgramBuilder:
    """Burn has no rank 0, so a scalar is a tensor of shape [1]. Of a temporary's shape, only the rank is meaningful."""

    minor: int  # of the Burn release
    calls: list[MethodCall] = field(default_factory=list)
    result: Operand = field(default_factory=lambda: Operand("", "float32", []))  # what eager gives for this step
    count: int = 1  # how many results eager gives for it

    def call(self, method: str, *arguments: Any, rank: int | None = None, kind: str = "") -> Operand:
        """The result has the rank and kind of the first tensor among the arguments, unless told otherwise."""
        return self.call_for(1, method, *arguments, rank=rank, kind=kind)[0]

    def call_for(
        self, count: int, method: str, *arguments: Any, rank: int | None = None, kind: str = ""
    ) -> list[Operand]:
        first = next((argument for argument in arguments if isinstance(argument, Operand)), self.result)
        shape = first.shape if rank is None else [-1] * rank
        require(len(shape) <= MAX_RANK, f"a rank above {MAX_RANK}")
        stem = f"v{len(self.calls)}"
        names = [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]
        self.calls.append(MethodCall(names, method, list(arguments), max(1, len(shape))))
        return [Operand(name, _DTYPES[kind or first.kind], shape) for name in names]

    def axis(self, x: Operand, axis: int, extra: int = 0) -> int:
        """A negative axis stays negative for the releases of Burn that accept one."""
        return axis if self.minor >= 22 and x.rank else axis % (max(1, x.rank) + extra)

    def to(self, x: Operand, kind: str) -> Operand:
        return x if x.kind == kind else self.call(kind, x, kind=kind)

    def unsqueezed_to(self, x: Operand, rank: int) -> Operand:
        """Adds leading axes up to this rank, since Burn broadcasts only between equal ranks."""
        if max(1, x.rank) >= rank:
            return x
        require(0 not in x.shape, "broadcasting an empty tensor to a higher rank")
        return replace(self.call("unsqueeze", x, rank=rank), shape=[1] * (rank - x.rank) + x.shape)

    def aligned(self, *operands: Operand, kind: str = "") -> list[Operand]:
        """Gives the operands the same rank, and the kind that torch would promote them to."""
        kind = kind or max((operand.kind for operand in operands), key=_KINDS.index)
        rank = max(operand.rank for operand in operands)
        return [self.unsqueezed_to(self.to(operand, kind), rank) for operand in operands]

    def expanded(self, x: Operand) -> Operand:
        """Expands to the shape of the step's result, for methods that promise no broadcasting."""
        shape = self.result.shape or [1]
        x = self.unsqueezed_to(x, len(shape))
        return x if (x.shape or [1]) == shape else self.call("expand", x, shape)

    def squeezed(self, x: Operand, axis: int) -> Operand:
        """Removes an axis of size 1, such as one that a reduction has kept."""
        return self.call("squeeze_dim", x, axis % x.rank, rank=x.rank - 1) if x.rank > 1 else x

    def reshaped(self, x: Operand, shape: list[int]) -> Operand:
        require(0 not in shape, "a reshape to an empty shape, as 0 there keeps an axis")
        return replace(self.call("reshape", x, shape or [1], rank=len(shape)), shape=shape)

    def cropped(self, x: Operand, shape: list[int], starts: list[int] | None = None) -> Operand:
        """The part of this shape that begins at `starts`, or at the first element."""
        window = [[start, start + size, 1] for start, size in zip(starts or [0] * len(shape), shape, strict=True)]
        return x if x.shape == shape and not starts else replace(self.call("slice", x, window), shape=shape)

    def full(self, shape: list[int], value: Any, kind: str) -> Operand:
        made = self.call(f"full_{kind}", shape or [1], scalar(value, kind), rank=len(shape), kind=kind)
        return replace(made, shape=shape)


def through_ints(row: Row) -> Row:
    """For a method that bool tensors lack. A user casts them to ints, and the first result back."""

    @functools.wraps(row)
    def lower(p: ProgramBuilder, *args: Any, **kwargs: Any) -> Any:
        if p.result.kind != "bool":
            return row(p, *args, **kwargs)
        p.result = replace(p.result, dtype=_DTYPES["int"])
        results = row(p, *(p.to(arg, "int") if isinstance(arg, Operand) else arg for arg in args), **kwargs)
        return [p.to(results[0], "bool"), *results[1:]] if isinstance(results, list) else p.to(results, "bool")

    return lower


def scalar(value: Any, kind: str) -> Any:
    """A constant in the form that the crate reads for a tensor of this kind."""
    require(not isinstance(value, Operand) and (kind == "float" or math.isfinite(value)), "this scalar")
    if kind == "float":
        return float(value) if math.isfinite(value) else str(value)
    return int(value) if kind == "int" else bool(value)


def kind_of(x: Operand, value: Any) -> str:
    """The kind to which a tensor and a Python scalar are promoted."""
    return max(x.kind, {bool: "bool", int: "int"}.get(type(value), "float"), key=_KINDS.index)
