"""Further inputs for a program that is converted anyway: zeros, ties, other signs, and the ends of a dtype's range."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Step
from fuzz.diagnose.neighbours import is_pointwise
from fuzz.diagnose.other_data import scalars_of
from fuzz.eager.arrays import from_torch, is_finite
from fuzz.eager.operators import find_operator
from fuzz.eager.positions import divides, structural_values
from fuzz.eager.run import Run, run_case
from fuzz.oracle.precision import Precision

_TRIES = 2  # kinds of values that are tried for one further input
_HALVES = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
_SELECTS = frozenset(
    """
    amax amin argmax argmin argsort cat flip gather index_select max max_pool1d max_pool2d max_pool3d min repeat roll
    sort stack topk
    """.split()
)
#: Narrower integers would wrap round on eager, and a backend need not follow that.
_DTYPES = frozenset({"float16", "float32", "float64", "int32", "int64", "bool"})
_LARGEST_INT = 2**31 - 1  # a backend may narrow 64 bits to 32, by design

Values = np.ndarray


def boundary_inputs(case: Case, eager: Run, precision: Precision, count: int, salt: str) -> Iterator[tuple[Case, Run]]:
    """Up to `count` copies of the case with other inputs. On eager, each has its types, and only finite floats.

    `precision` is the coarsest in which the case is computed.
    """
    source, fixed = random.Random(f"boundary {salt}"), structural_values(case)
    free = {
        name: tensor
        for name, tensor in case.inputs.items()
        if name not in fixed and tensor.size and tensor.strides is None and tensor.dtype in _DTYPES
    }
    draws = _Draws(case, precision, np.random.default_rng(source.getrandbits(64)))
    kinds = [draws.zeros, draws.ties, draws.thresholds, draws.signs]
    if all(map(_takes_any_size, case.steps)):
        kinds.append(draws.ends)
    for draw in source.sample(kinds, len(kinds))[: count * _TRIES]:
        changed = {}
        for name, tensor in free.items():
            old = eager.values[name].numpy().reshape(-1)
            new = from_torch(torch.from_numpy((draws.mask if tensor.dtype == "bool" else draw)(old).astype(old.dtype)))
            changed[name] = replace(tensor, data=new.data, bytes=new.bytes)
        other = replace(case, tensors=case.tensors | changed)
        if changed != free and (run := _valid_run(other, eager)):
            yield other, run
            if not (count := count - 1):
                return


@dataclass(frozen=True)
class _Draws:
    """Each method gives new values for the flat values of one input."""

    case: Case
    precision: Precision
    random: np.random.Generator

    def zeros(self, old: Values) -> Values:
        return self._some(old, np.zeros_like(old))

    def ties(self, old: Values) -> Values:
        """Within a tensor, and between tensors."""
        return self.random.choice([1, 2] if old.min() > 0 else [-1, 0, 1] if old.min() < 0 else [0, 1], old.size)

    def thresholds(self, old: Values) -> Values:
        """Ties with the program's own scalars, such as a clamp's bounds, and the ties of rounding."""
        limit = min(self.precision.largest, _LARGEST_INT)
        own = [number for step in self.case.steps for number in scalars_of(step) if abs(number) <= limit]
        pool = np.array([*own, *(-number for number in own)]) if own and self.random.random() < 0.7 else _HALVES
        return self.random.choice(pool, old.size)

    def signs(self, old: Values) -> Values:
        """Mixed, or all negative, so that a padding of zeros would win a maximum."""
        return self._some(np.abs(old), -np.abs(old))

    def ends(self, old: Values) -> Values:
        if old.dtype.kind == "f":
            largest, smallest = self.precision.largest, self.precision.smallest_normal
            ends = [-largest, largest, -smallest, smallest]
        else:
            ends = [-_LARGEST_INT if any(map(divides, self.case.steps)) else -_LARGEST_INT - 1, _LARGEST_INT]
        return np.where(self.random.random(old.size) < 0.5, self.random.choice(ends, old.size), old)

    def mask(self, old: Values) -> Values:
        return np.full_like(old, self.random.random() < 0.5) if self.random.random() < 0.5 else ~old

    def _some(self, old: Values, new: Values) -> Values:
        """About half of the elements, or else all of them, are replaced."""
        return np.where(self.random.random(old.size) < self.random.choice([0.5, 0.5, 1]), new, old)


def _takes_any_size(step: Step) -> bool:
    """Whether it works element by element, moves or selects. A sum of the largest numbers has no defined result."""
    return is_pointwise(step) or getattr(find_operator(step.op).call, "is_view", False) or step.name in _SELECTS


def _valid_run(case: Case, first: Run) -> Run | None:
    try:
        run = run_case(case)
    except CaseError:
        return None
    if run.types != first.types:
        return None
    floats = (run.values[name] for name, array in run.types.items() if kind(array.dtype) in ("float", "complex"))
    return run if all(map(is_finite, floats)) else None
