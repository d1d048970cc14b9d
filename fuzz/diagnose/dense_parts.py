"""Cuts a failing dense cell down to the few elements that show its failure, before anything is stored.

The reducer keeps only the first or the last elements of an axis, and each of its runs on a whole cell costs a second.
"""

from collections.abc import Callable, Iterator

import torch

from fuzz.backends.messages import Observation
from fuzz.backends.registry import ResolvedBackend
from fuzz.case.model import Case
from fuzz.case.outcomes import NUMERIC
from fuzz.diagnose.calls import JudgedCall
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.run import Run, run_case
from fuzz.oracle.differences import size_of
from fuzz.oracle.float64_estimator import Float64Estimator
from fuzz.oracle.judge import judge_call
from fuzz.oracle.ulp import nearest_to_one
from fuzz.reducer.edits import with_tensors, with_values

#: Bounds come from random reruns, so among 65,536 a few may be too narrow. This many wrong elements get a new bound.
_SECOND_LOOKS = 8
_ORDINARY = 0.5  # an input in the domain of nearly every op


def failing_parts(
    examiner: Examiner, case: Case, eager: Run, backend: ResolvedBackend, failed: JudgedCall
) -> list[Case]:
    """Small cases that fail as the cell does. Empty if each wrong element is within its bound when judged alone.

    Positive, negative and non-finite inputs each get their own, so that a known fault in one hides none in another.
    """
    verdict, (inputs,) = failed.verdict, map(to_torch, case.tensors.values())

    def fails(values: torch.Tensor) -> bool:
        other = examiner.examine(_with_input(case, values), backend.spec, twice=False)
        return other.outcome in NUMERIC if verdict.outcome in NUMERIC else other.symptom == verdict.symptom

    def smallest(element: torch.Tensor, *larger: torch.Tensor) -> Case:
        """A kernel may take another path for a single element than for a row, or for a tensor that threads share."""
        return _with_input(case, _halved(next(filter(fails, [element, *larger]), inputs), fails))

    suspects = list(_wrong_elements(case, eager, backend, failed)) if verdict.outcome in NUMERIC else []
    if not suspects:
        return [smallest(torch.full_like(inputs[:1, :1], _ORDINARY))]
    places = [divmod(index, inputs.shape[1]) for index in suspects if index is not None]
    return [smallest(inputs[row, column].reshape(1, 1), inputs[row, None]) for row, column in places]


def _wrong_elements(case: Case, eager: Run, backend: ResolvedBackend, failed: JudgedCall) -> Iterator[int | None]:
    """For each kind of input with wrong results, the index of a clear one, or None if none is wrong when alone."""
    if failed.verdict.read_back or not failed.seen.outputs:
        return
    (inputs,) = (to_torch(tensor).flatten() for tensor in case.tensors.values())
    results, expected = to_torch(failed.seen.outputs[0]).flatten(), eager.outputs[0].double()
    bounds = Float64Estimator(case, eager, backend.arithmetic(case)).bounds
    wrong = bounds.unexplained(0, results.double().reshape(expected.shape)).flatten()
    expected = expected.flatten()
    error = ((results.double() - expected).abs() / size_of(expected).clamp(min=1)).nan_to_num(1).clamp(max=1)

    def is_wrong_alone(index: int) -> bool:
        alone = _with_input(case, inputs[index].reshape(1, 1))
        seen = Observation([from_torch(results[index].reshape(1, 1))])
        return judge_call(alone, run_case(alone), seen, backend).is_finding()

    finite = inputs.isfinite()
    for among in (wrong & finite & (inputs >= 0), wrong & finite & (inputs < 0), wrong & ~finite):
        if among.any():
            yield next(filter(is_wrong_alone, _clearest(among, error, inputs)), None)


def _clearest(among: torch.Tensor, error: torch.Tensor, inputs: torch.Tensor) -> Iterator[int]:
    """Each has the most ordinary input of those that are left with about the largest error."""
    indices = among.nonzero().flatten()
    for _ in range(min(_SECOND_LOOKS, len(indices))):
        large = indices[error[indices] >= error[indices].max() / 2]
        yield (index := int(large[nearest_to_one(inputs[large])]))
        indices = indices[indices != index]


def _halved(values: torch.Tensor, fails: Callable[[torch.Tensor], bool]) -> torch.Tensor:
    """Keeps a half for as long as one fails: of the rows, and then of the one row."""
    while values.numel() > 1:
        half = next(filter(fails, values.chunk(2, 0 if len(values) > 1 else 1)), None)
        if half is None:
            break
        values = half
    return values


def _with_input(case: Case, values: torch.Tensor) -> Case:
    return with_tensors(case, {name: with_values(tensor, values) for name, tensor in case.tensors.items()})
