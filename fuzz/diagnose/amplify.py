"""Looks for ordinary data on which a wrong value is worst. The reducer keeps any data that shows it at all."""

from collections.abc import Iterator

import msgspec
import torch

from fuzz.backends.messages import Request
from fuzz.backends.spec import Spec
from fuzz.case.display import array_text
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Tensor
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.neighbours import runs
from fuzz.diagnose.parts import in_parts
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.run import run_case
from fuzz.findings.facts import NEGLIGIBLE, ORDINARY_DATA, Facts, Worst
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import with_tensors, with_values

_SMALLEST = 1e-3  # results that are all below this count as this large, so that noise near zero is no large error
_KEPT_VALUES = 64  # input values that a record may hold


def amplify(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, facts: Facts) -> Facts:
    """Adds the data that shows it, the largest finite error, and any data on which only eager is finite."""
    shows_on = []
    found = [_measured("the case's own data", verdict, {})]
    for data, other in on_ordinary_data(case):
        seen = examiner.examine(other, spec, twice=False)
        if (
            (seen.outcome == Outcome.PRECISION or seen.unjudged)
            and verdict.outcome == Outcome.VALUE
            and not seen.quantised
        ):
            seen = _against_eager(examiner, other, spec, seen)
        if seen.outcome == verdict.outcome:
            inputs = {name: _flat(other.tensors[name]) for name in _activations(case)}
            found.append(
                error := _measured(data, seen, inputs if sum(map(len, inputs.values())) <= _KEPT_VALUES else {})
            )
            if error is None or error.relative >= NEGLIGIBLE:
                shows_on.append(data)
    finite = [worst for worst in found if worst and not worst.nonfinite]
    breaks = next((worst for worst in found if worst and worst.nonfinite), None)
    largest = max(finite, key=lambda worst: worst.relative, default=breaks)
    tried = tuple(shows_on) if _activations(case) else None
    return msgspec.structs.replace(facts, shows_on=tried, worst=largest, breaks=breaks)


def _against_eager(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> Verdict:
    """The program is known to be wrong, so a difference counts even on data where the oracle cannot be sure."""
    case = in_parts(case, run_case(case), spec)
    eager = run_case(case)
    outputs = examiner.observe(Request(case, dict(spec.options), eager.types), spec).outputs
    if verdict.subject not in case.outputs or not outputs or case.calls:
        return verdict
    index = case.outputs.index(verdict.subject)
    expected, actual = from_torch(eager.outputs[index]), outputs[index]
    detail = f"{verdict.subject} is {array_text(actual)}, not {array_text(expected)}"
    return Verdict(Outcome.VALUE, detail, expected=[expected], actual=[actual])


def _flat(tensor: Tensor) -> list[float]:
    return [float(f"{value:.4g}") for value in to_torch(tensor).reshape(-1).tolist()]  # the data has no more digits


def _activations(case: Case) -> list[str]:
    return [name for name, tensor in case.inputs.items() if kind(tensor.dtype) == "float" and tensor.size]


def on_ordinary_data(case: Case) -> Iterator[tuple[str, Case]]:
    for data, scale in ORDINARY_DATA.items() if _activations(case) else ():
        source, changed = torch.Generator().manual_seed(0), {}
        for name in _activations(case):
            tensor = case.tensors[name]
            values = torch.randn(tensor.shape, generator=source).round(decimals=2) * scale + 0.0
            changed[name] = with_values(tensor, values.to(getattr(torch, tensor.dtype)))
        if runs(other := with_tensors(case, changed)):
            yield data, other


def _measured(data: str, verdict: Verdict, inputs: dict[str, list[float]]) -> Worst | None:
    """None where nothing can be measured, as for a gradient that is missing."""
    arrays = [*verdict.expected[:1], *verdict.actual[:1]]
    if len(arrays) < 2 or not all(array.has_values for array in arrays) or arrays[0].size != arrays[1].size:
        return None
    expected, actual = (as_pairs(to_torch(array)).double().reshape(-1) for array in arrays)
    finite = expected.isfinite()
    if not finite.any():
        return None
    expected, actual = expected[finite], actual[finite]
    if not actual.isfinite().all():
        return Worst(data, verdict.detail, 1.0, True, inputs)
    scale = max(expected.abs().max().item(), actual.abs().max().item(), _SMALLEST)
    return Worst(data, verdict.detail, float(f"{(actual - expected).abs().max().item() / scale:.2g}"), False, inputs)
