"""How far each element of a case's results may be from a float64 reference, for a backend of a given precision."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fuzz.case.model import Case, CaseError, Step
from fuzz.eager.arrays import Borrowed, to_torch
from fuzz.eager.operators import named_arguments, with_arguments
from fuzz.eager.run import Run, run_case
from fuzz.eager.strides import copy_of
from fuzz.oracle.deviation import Deviation
from fuzz.oracle.differences import same, size_of
from fuzz.oracle.estimator import Key
from fuzz.oracle.float64_noise import Noise
from fuzz.oracle.marking import Marking
from fuzz.oracle.marks import Doubt
from fuzz.oracle.pairs import as_pairs, by_parts, is_inexact
from fuzz.oracle.precision import Precision

RERUNS = 64  # a tie or an edge that each rerun flips one time in five is then missed once in a million
_NUDGED_RERUNS = 48  # two kinks that meet fall the same way one time in four
_NUDGE = 1e-9  # enough to leave a kink, too little to move a smooth gradient
_MARGIN = 4  # times the largest deviation seen
_EPSILON_BY_TYPE = ("rms_norm",)  # the ops whose docs say so
_STEP = 1e-6  # for differences in float64: well above its rounding, well below the data's spacing
_MOST_KEPT, _LARGEST_KEPT = 32, 2**15  # cases, and the elements of one

_kept: dict[str, "Bounds"] = {}  # the most recently used is last


def results_of(run: Run) -> dict[Key, torch.Tensor]:
    """The outputs and gradients, complex ones as `torch.view_as_real` gives them."""
    return {key: as_pairs(result) for key, result in _results(run).items()}


def _results(run: Run) -> dict[Key, torch.Tensor]:
    found: dict[Key, torch.Tensor] = dict(enumerate(run.outputs))
    for name, gradient in run.gradients.items():
        found[name] = torch.zeros_like(run.values[name]) if gradient is None else gradient
    return found


def bounds_of(case: Case, eager: Run, precision: Precision, int_bits: int) -> "Bounds":
    """A small case keeps its reruns: a failure is judged again for its pass, on a fresh worker and in experiments."""
    tensors = [*case.tensors.values(), *eager.types.values()]
    if sum(tensor.size for tensor in tensors) > _LARGEST_KEPT or any(
        isinstance(tensor, Borrowed) for tensor in tensors
    ):
        return Bounds(case, eager, precision, int_bits)
    results = [(result.dtype, result.shape, result.tolist()) for result in results_of(eager).values()]
    key = repr((case.tensors, case.steps, case.outputs, results, precision, int_bits))  # `==` takes 1.0 for 1
    _kept[key] = bounds = _kept.pop(key, None) or Bounds(case, eager, precision, int_bits)
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return bounds


class Bounds:
    """Bounds only ever widen, and are computed only as far as a question needs."""

    def __init__(self, case: Case, eager: Run, precision: Precision, int_bits: int) -> None:
        self._case, self._precision = _with_own_epsilons(case, eager), precision
        self._reruns = self._nudged_reruns = 0
        self._has_rerun_on_eager = False
        leaves = {name: to_torch(tensor) for name, tensor in case.tensors.items()}
        self._wide_leaves = {name: leaf.to(_widen(leaf.dtype)) for name, leaf in leaves.items()}
        marking = Marking(precision, int_bits, self._wide_leaves.values())
        reference = _results(self._run(self._leaves(), marking, marking.call))
        self._sized_by_values = marking.sized_by_values
        self._deviations: dict[Key, Deviation] = {}
        self._doubts: dict[Key, torch.Tensor] = {}
        for key, expected in results_of(eager).items():
            doubts = marking.marks.of(reference[key])
            self._doubts[key] = doubts[..., None] if reference[key].is_complex() else doubts
            self._deviations[key] = Deviation(as_pairs(reference[key]).detach().double(), expected.is_floating_point())
            self._deviations[key].include(expected, _MARGIN)

    def unexplained(self, key: Key, actual: torch.Tensor) -> torch.Tensor:
        """The elements that are wrong: each has a bound, and is beyond it."""
        deviation, doubts = self._deviations[key], self._doubts[key]
        if deviation.centre.shape != actual.shape:
            return torch.zeros_like(actual, dtype=torch.bool)
        beyond = self.beyond_rounding(key, actual)
        spoilt = (doubts == Doubt.MAY_OVERFLOW) & deviation.centre.isfinite() & ~actual.isfinite()
        return beyond & ~deviation.unstable & ((doubts == Doubt.NONE) | spoilt)

    def beyond_rounding(self, key: Key, actual: torch.Tensor) -> torch.Tensor:
        """The elements that no rerun accounts for: the wrong ones, and those that cannot be judged."""
        deviation, actual = self._deviations[key], actual.double()
        if deviation.centre.shape != actual.shape:
            return torch.ones_like(actual, dtype=torch.bool)
        arbitrary = self._doubts[key] == Doubt.ARBITRARY
        beyond = ~arbitrary & ~same(actual, deviation.centre)
        distance = (actual - deviation.centre).abs()
        own_rounding = size_of(deviation.centre) * self._precision.epsilon * deviation.is_float
        searched = 0
        while True:
            beyond &= ~(distance <= deviation.bound + own_rounding)
            if searched < deviation.far_reruns:
                beyond &= ~deviation.was_seen(actual, self._precision.epsilon, searched)
                searched = deviation.far_reruns
            if not beyond.any() or not self._widen_for(key):
                return beyond | arbitrary

    def may_overflow(self, key: Key) -> bool:
        """Whether a plain way to compute some element of this result leaves the backend's range."""
        return bool((self._doubts[key] == Doubt.MAY_OVERFLOW).any())

    def shape_may_vary(self, key: Key) -> bool:
        """Whether rounding can change the result's shape, as it can that of `nonzero`."""
        while self._sized_by_values and not self._deviations[key].reshaped and self._rerun():
            pass
        return self._sized_by_values and self._deviations[key].reshaped

    def slopes(self, name: str, index: int) -> tuple[float, float]:
        """The one-sided differences of the sum of the outputs, at one flat element of a tensor or of its pairs."""
        step = _STEP * max(1e-2, abs(as_pairs(self._leaves()[name]).reshape(-1)[index].item()))

        def outputs(shift: float) -> torch.Tensor:
            leaves = self._leaves()
            values = as_pairs(leaves[name])
            values[np.unravel_index(index, values.shape)] += shift
            return torch.cat(
                [as_pairs(output).double().reshape(-1) for output in self._run(leaves, track=False).outputs]
            )

        try:
            left, middle, right = outputs(-step), outputs(0), outputs(step)
            return (middle - left).sum().item() / step, (right - middle).sum().item() / step
        except (CaseError, RuntimeError):  # the shift left an op's domain, or changed a shape
            return torch.nan, torch.nan

    def _widen_for(self, key: Key) -> bool:
        """Makes one more rerun, if any is left."""
        return self._rerun() or self._rerun_on_eager() or (isinstance(key, str) and self._rerun_off_kinks())

    def _rerun_on_eager(self) -> bool:
        """Rounding an input can make eager's own kernel overflow inside, as in `sinc`. That widens no bound."""
        if self._has_rerun_on_eager:
            return False
        self._has_rerun_on_eager, leaves = True, self._leaves()
        for name, leaf in leaves.items():
            rounded = by_parts(leaf, self._precision.round) if is_inexact(leaf) else leaf
            leaves[name] = rounded.to(getattr(torch, self._case.tensors[name].dtype))
        with contextlib.suppress(CaseError):
            for index, output in enumerate(map(as_pairs, run_case(self._case, leaves).outputs)):
                if (deviation := self._deviations[index]).centre.shape == output.shape:
                    deviation.include(torch.where(output.isfinite(), deviation.centre, output), _MARGIN)
        return True

    def _rerun(self) -> bool:
        if self._reruns == RERUNS:
            return False
        noise = Noise(self._precision, self._reruns)
        self._reruns += 1
        leaves = {
            name: by_parts(leaf, noise.leaf) if is_inexact(leaf) else leaf for name, leaf in self._leaves().items()
        }
        try:
            results = results_of(self._run(leaves, noise))
        except CaseError:  # noise moved an index or a size out of range, so nothing after it is settled
            results = {}
        for key, deviation in self._deviations.items():
            deviation.include(results.get(key), _MARGIN)
        return True

    def _rerun_off_kinks(self) -> bool:
        """Two kinks can meet in a smooth function, as in `min(max(x, 1), 1)`, whose slopes then reveal neither."""
        if self._nudged_reruns == _NUDGED_RERUNS:
            return False
        random = torch.Generator().manual_seed(self._nudged_reruns)
        self._nudged_reruns += 1

        def shifts(values: torch.Tensor) -> torch.Tensor:
            size = values.abs().nan_to_num(0, 0, 0).clamp(min=1) * _NUDGE
            return size * torch.empty_like(size).uniform_(-1, 1, generator=random)

        def nudge(operand: Any, in_place: bool = False) -> Any:
            if not isinstance(operand, torch.Tensor) or not operand.requires_grad:
                return operand
            shift = by_parts(operand.detach(), shifts)
            return operand.add_(shift) if in_place else operand + shift

        def call(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
            if isinstance(operator, torch._ops.OpOverload) and not operator.is_view:
                args = [nudge(arg, not index and operator._schema.is_mutable) for index, arg in enumerate(args)]
            return operator(*args, **kwargs)

        with contextlib.suppress(CaseError):
            results = results_of(self._run(self._leaves(), call=call))
            for name in self._case.tracked:
                self._deviations[name].include(results[name], _MARGIN)
        return True

    def _leaves(self) -> dict[str, torch.Tensor]:
        return {name: copy_of(leaf) for name, leaf in self._wide_leaves.items()}

    def _run(self, leaves: Mapping[str, torch.Tensor], mode: Any = None, call: Any = None, track: bool = True) -> Run:
        def widened(operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
            args, kwargs = list(map(_widen, args)), {key: _widen(value) for key, value in kwargs.items()}
            return operator(*args, **kwargs) if call is None else call(operator, args, kwargs)

        for name in self._case.tracked:
            leaves[name].requires_grad_(track)
        with _float64_by_default(), mode or contextlib.nullcontext():
            return run_case(self._case, leaves, widened)


def _with_own_epsilons(case: Case, eager: Run) -> Case:
    """An `eps` that is left out means that of the type which eager computes in, and must not shrink in float64."""

    def settled(step: Step) -> Step:
        if step.name not in _EPSILON_BY_TYPE or named_arguments(step).get("eps") is not None:
            return step
        wide = eager.types[step.operands[0]].dtype == "float64"
        return with_arguments(
            step, named_arguments(step) | {"eps": torch.finfo(torch.float64 if wide else torch.float32).eps}
        )

    return replace(case, steps=list(map(settled, case.steps)))


def _widen(argument: Any) -> Any:
    if not isinstance(argument, torch.dtype):
        return argument
    return torch.float64 if argument.is_floating_point else torch.complex128 if argument.is_complex else argument


@contextlib.contextmanager
def _float64_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
