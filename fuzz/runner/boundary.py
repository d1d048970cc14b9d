"""Further inputs for a program that is converted anyway: zeros, ties, other signs, and the ends of a dtype's range."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Step, Tensor, references
from fuzz.diagnose.other_data import scalars_of
from fuzz.eager.arrays import from_torch, is_finite
from fuzz.eager.operators import find_operator, named_arguments
from fuzz.eager.run import Run, run_case

_TRIES = 2  # kinds of values that are tried for one further input
_HALVES = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
#: Arguments whose values must be positions, counts or in order. Eager does not check all of that, and may crash.
_STRUCTURAL = frozenset(
    "index indices offsets repeats target sorted_sequence sorter boundaries bins tensor_indices_or_sections".split()
)
#: Ops that size their result by the values of their first operand.
_SIZED_BY_VALUES = frozenset({"bincount", "one_hot", "repeat_interleave"})
_DIVISIONS = frozenset({"div", "divide", "floor_divide", "fmod", "remainder"})  # the lowest integer / -1 is a crash

Values = np.ndarray
Style = Callable[[Values, Case, np.random.Generator], Values]


def boundary_inputs(case: Case, eager: Run, count: int, salt: str) -> Iterator[tuple[Case, Run]]:
    """Up to `count` copies of the case with other inputs. On eager, each has its types, and only finite floats."""
    source = random.Random(f"boundary {salt}")
    fixed = _structural_values(case)
    free = {
        name: tensor
        for name, tensor in case.inputs.items()
        if name not in fixed and tensor.size and tensor.strides is None and tensor.dtype in _DTYPES
    }
    styles = source.sample(_STYLES, len(_STYLES)) if free else []
    numbers = np.random.default_rng(source.getrandbits(64))
    for style in styles[: count * _TRIES]:
        changed = {name: _restyled(case, tensor, eager.values[name], style, numbers) for name, tensor in free.items()}
        other = replace(case, tensors=case.tensors | changed)
        if changed != free and (run := _valid_run(other, eager)):
            yield other, run
            if not (count := count - 1):
                return


def _restyled(case: Case, tensor: Tensor, values: torch.Tensor, style: Style, numbers: np.random.Generator) -> Tensor:
    old = values.numpy().reshape(-1)
    if tensor.dtype == "bool":
        new = np.full_like(old, numbers.random() < 0.5) if numbers.random() < 0.5 else ~old
    else:
        new = style(old, case, numbers).astype(old.dtype)
    array = from_torch(torch.from_numpy(new))
    return replace(tensor, data=array.data, bytes=array.bytes)


def _some(old: Values, new: Values | int, numbers: np.random.Generator) -> Values:
    """About half of the elements, or else all of them, are replaced."""
    return np.where(numbers.random(old.size) < numbers.choice([0.5, 0.5, 1]), new, old)


def _zeros(old: Values, case: Case, numbers: np.random.Generator) -> Values:
    return _some(old, 0, numbers)


def _ties(old: Values, case: Case, numbers: np.random.Generator) -> Values:
    """Within a tensor, and between tensors."""
    return numbers.choice([1, 2] if old.min() > 0 else [-1, 0, 1] if old.min() < 0 else [0, 1], old.size)


def _thresholds(old: Values, case: Case, numbers: np.random.Generator) -> Values:
    """Ties with the program's own scalars, such as a clamp's bounds, and the ties of rounding."""
    limit = min(_range_of(old).max, 2**31 - 1)
    own = [number for step in case.steps for number in scalars_of(step) if abs(number) <= limit]
    pool = np.array([*own, *(-number for number in own)]) if own and numbers.random() < 0.7 else _HALVES
    return numbers.choice(np.abs(pool) if old.dtype.kind == "u" else pool, old.size)


def _signs(old: Values, case: Case, numbers: np.random.Generator) -> Values:
    """Mixed, or all negative, so that a padding of zeros would win a maximum."""
    return old if old.dtype.kind == "u" else _some(np.abs(old), -np.abs(old), numbers)


def _ends(old: Values, case: Case, numbers: np.random.Generator) -> Values:
    """Only where each step works element by element, moves or selects: a sum of such numbers has no defined result."""
    if not all(map(_takes_any_size, case.steps)):
        return _zeros(old, case, numbers)
    limits = _range_of(old)
    if isinstance(limits, np.finfo):
        ends = [limits.min, limits.max, limits.smallest_normal, -limits.smallest_normal]
    else:
        divides = any(step.name.strip("_") in _DIVISIONS for step in case.steps)
        ends = [limits.min + divides, limits.max]
    return np.where(numbers.random(old.size) < 0.5, numbers.choice(np.array(ends, old.dtype), old.size), old)


_STYLES: tuple[Style, ...] = (_zeros, _ties, _thresholds, _signs, _ends)
_DTYPES = frozenset({"float16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64", "bool"})  # NumPy's
_SELECTS = frozenset(
    """
    amax amin argmax argmin argsort cat flip gather index_select max max_pool1d max_pool2d max_pool3d min repeat roll
    sort stack topk
    """.split()
)


def _range_of(values: Values) -> "np.finfo | np.iinfo":
    """A backend may narrow 64 bits to 32, by design."""
    if values.dtype.kind == "f":
        return np.finfo(values.dtype if values.itemsize < 8 else np.float32)
    return np.iinfo(values.dtype if values.itemsize < 8 else np.int32)


def _takes_any_size(step: Step) -> bool:
    call = find_operator(step.op).call
    return torch.Tag.pointwise in getattr(call, "tags", ()) or getattr(call, "is_view", False) or step.name in _SELECTS


def _structural_values(case: Case) -> set[str]:
    """The values that are positions or counts, and all that they are computed from."""
    names: set[str] = set()
    for step in reversed(case.steps):
        if step.name in _SIZED_BY_VALUES or not names.isdisjoint([*step.outs, *step.operands[: step.writes]]):
            names.update(step.operands)
        for parameter, argument in named_arguments(step).items():
            if parameter in _STRUCTURAL:
                names.update(references(argument))
    return names


def _valid_run(case: Case, first: Run) -> Run | None:
    try:
        run = run_case(case)
    except CaseError:
        return None
    if run.types != first.types:
        return None
    floats = (run.values[name] for name, array in run.types.items() if kind(array.dtype) in ("float", "complex"))
    return run if all(map(is_finite, floats)) else None
