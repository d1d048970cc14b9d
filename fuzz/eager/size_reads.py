"""Follows the sizes that a model reads from tensors, through its arithmetic, to the calls that they are given to.

A recording sees only the resulting numbers. A trace or an export keeps the arithmetic, even where it gives the same
number at every size, and a converter may fail on just that.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fuzz.case.model import SCALAR_OPS
from fuzz.eager.models import FlatModule
from fuzz.eager.places import call_site

_READS_SIZES = (torch.Tensor.size, torch.Tensor.shape.__get__, torch.ops.aten.sym_size.int)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Read:
    """The size of one axis of a tensor with this shape."""

    shape: tuple[int, ...]
    axis: int


@dataclass(frozen=True)
class Computed:
    op: str  # one of `SCALAR_OPS`
    operands: tuple[float, ...]


class _Int(int):
    origin: Read | Computed


class _Float(float):
    origin: Read | Computed


def origin_of(number: float) -> Read | Computed | None:
    """How the model got this number. None if it does not follow from a size."""
    return getattr(number, "origin", None)


def numbers_by_site(module: FlatModule, inputs: Sequence[torch.Tensor]) -> dict[str, list[float]]:
    """Runs the module. For each `call_site`, the numbers among its arguments, in order, each with its `origin_of`."""
    follower = _Follower()
    with module.unchanged(), torch.no_grad(), follower:
        module(*inputs)
    return dict(follower.numbers)


class _Follower(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.numbers: dict[str, list[float]] = defaultdict(list)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func not in _READS_SIZES:
            self.numbers[call_site()] += _numbers_in([*args, *kwargs.values()])
            return result
        shape = tuple(args[0].shape)
        sizes = torch.Size(_followed(size, Read(shape, axis)) for axis, size in enumerate(shape))
        return sizes if isinstance(result, tuple) else sizes[[*args, *kwargs.values()][1]]


def _numbers_in(value: Any) -> Iterator[float]:
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _numbers_in(item)
    elif isinstance(value, (int, float)):
        yield value


def _followed(value: float, origin: Read | Computed) -> Any:
    number = _Int(value) if isinstance(value, int) else _Float(value)
    number.origin = origin
    return number


def _following(op: str, reflected: bool) -> Callable[..., Any]:
    function = getattr(operator, op.removeprefix("operator."))

    def method(*operands: Any) -> Any:
        if not all(isinstance(operand, (int, float)) for operand in operands):
            return NotImplemented
        operands = operands[::-1] if reflected else operands
        plain = (int(operand) if isinstance(operand, int) else float(operand) for operand in operands)
        return _followed(function(*plain), Computed(op, operands))

    return method


for _op in SCALAR_OPS:
    for _kind in (_Int, _Float):
        setattr(_kind, f"__{_op.removeprefix('operator.')}__", _following(_op, reflected=False))
        setattr(_kind, f"__r{_op.removeprefix('operator.')}__", _following(_op, reflected=True))
