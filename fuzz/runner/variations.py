"""Variations of programs that have run, which need no new kernel: other data, other sizes, or two programs joined."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Case, Tensor
from fuzz.diagnose.neighbours import is_pointwise
from fuzz.eager.arrays import to_torch
from fuzz.reducer.edits import renamed, with_tensors, with_values

Style = Callable[[torch.Tensor], torch.Tensor]

#: Each turns normal numbers into data of one kind. One sign alone shows padding that leaks into a maximum or minimum.
_FLOAT_STYLES: tuple[Style, ...] = (
    lambda x: x,
    lambda x: (x * 32).round() / 16,
    lambda x: (x * 4).round() / 2,  # ties, zeros and halves
    lambda x: (x * 5).round(),
    lambda x: x.abs() + 0.05,
    lambda x: -x.abs() - 0.05,
    lambda x: (x / 2).tanh(),
    lambda x: (x / 2).tanh().abs(),
    lambda x: x * 1e-3,
    lambda x: x * 8,
    lambda x: x * 40,
    lambda x: x.abs() * 40 + 1,
    lambda x: x + 100,  # a spread that is small beside the mean
    lambda x: (x * 3).exp(),
    lambda x: x.sinh().sinh().clamp(-3e4, 3e4) * 10,
    lambda x: x.relu(),
)
_INT_STYLES: tuple[Style, ...] = (
    lambda x: x * 3,
    lambda x: x.abs() * 3 + 1,
    lambda x: -x.abs() * 3 - 1,
    lambda x: x * 100,
    lambda x: x * 1e5,
    lambda x: x.double() * 1e8,  # more digits than a float32 holds
)
_OWN_STYLE = 0.3  # the share of tensors that do not follow the rest of their case
_INDICES = "int64"


def with_new_data(case: Case, source: random.Random) -> Case:
    """Indices are only shuffled, which keeps them in range. Eager may still refuse the result."""
    numbers, shared = torch.Generator().manual_seed(source.getrandbits(63)), source.random()

    def refill(tensor: Tensor) -> Tensor:
        if tensor.dtype == _INDICES:
            flat = to_torch(tensor).reshape(-1)
            return with_values(tensor, flat[torch.randperm(tensor.size, generator=numbers)].reshape(tensor.shape))
        normal = torch.randn(tensor.shape, generator=numbers)
        if tensor.dtype == "bool":
            return with_values(tensor, normal > source.choice((0, 0, -9, 9)))
        styles = _FLOAT_STYLES if kind(tensor.dtype) == "float" else _INT_STYLES
        style = styles[int(len(styles) * (source.random() if source.random() < _OWN_STYLE else shared))]
        return with_values(tensor, (style(normal) + 0.0).to(getattr(torch, tensor.dtype)))

    return with_tensors(case, {name: refill(tensor) for name, tensor in case.tensors.items()})


def with_new_sizes(case: Case, sizes: Sequence[int], source: random.Random) -> Case:
    """Only a pointwise kernel serves every size. Axes of size 1 stay, since they choose how it broadcasts.

    The values are left for `with_new_data` to fill in.
    """
    wide = [size for size in sizes if size > 1]
    if not wide or not _is_resizable(case):
        return case
    rank = max(len(tensor.shape) for tensor in case.tensors.values())
    new = [source.choice(wide) for _ in range(rank)]
    shapes = {
        name: [size if size <= 1 else new[axis] for axis, size in enumerate(tensor.shape, rank - len(tensor.shape))]
        for name, tensor in case.tensors.items()
    }
    return _reshaped(case, shapes)


def joined(first: Case, result: Array, second: Case, source: random.Random) -> Case | None:
    """One program, in which the second reads the first's first output, of the type `result`. None if it cannot.

    The values are left for `with_new_data` to fill in.
    """
    fitting = [name for name, tensor in second.tensors.items() if tensor.dtype == result.dtype != _INDICES]
    if not fitting:
        return None
    name = source.choice(fitting)
    wanted = second.tensors[name].shape
    if wanted != result.shape and _takes_any_shape(first):
        first = _reshaped(first, dict.fromkeys(first.tensors, wanted))
    elif wanted != result.shape and _takes_any_shape(second):
        second = _reshaped(second, dict.fromkeys(second.tensors, result.shape))
    elif wanted != result.shape:
        return None
    own = [*second.tensors, *(out for step in second.steps for out in step.outs)]
    names = {key: f"then {key}" for key in own} | {name: first.outputs[0]}
    tensors = first.tensors | {names[key]: tensor for key, tensor in second.tensors.items() if key != name}
    steps = first.steps + [step.renamed(names) for step in second.steps]
    return renamed(Case(tensors, steps, [names[output] for output in second.outputs]))


def _is_resizable(case: Case) -> bool:
    plain = all(tensor.dtype != _INDICES for tensor in case.tensors.values())
    return bool(case.tensors) and plain and all(map(is_pointwise, case.steps))


def _takes_any_shape(case: Case) -> bool:
    return _is_resizable(case) and len({tuple(tensor.shape) for tensor in case.tensors.values()}) == 1


def _reshaped(case: Case, shapes: Mapping[str, list[int]]) -> Case:
    tensors = {
        name: replace(case.tensors[name], shape=shape, data=[0] * math.prod(shape), bytes=None)
        for name, shape in shapes.items()
    }
    return with_tensors(case, tensors)
