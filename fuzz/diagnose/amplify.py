"""Looks for ordinary data on which a wrong value is worst. The reducer keeps any data that shows it at all."""

from collections.abc import Iterator

import torch

from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.neighbours import runs
from fuzz.eager.arrays import to_torch
from fuzz.findings.facts import Worst
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import refilled, with_tensors

#: The spread of normal data that real networks see, and padding.
_SCALES = {"unit activations": 1.0, "small activations": 1e-4, "large activations": 30.0, "zeros": 0.0}
_SMALLEST = 1e-3  # results that are all below this count as this large, so that noise round zero is no large error
_KEPT_VALUES = 64  # of inputs; more would bloat the details


def amplify(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> tuple[Worst | None, Worst | None]:
    """The largest finite error, and any data on which the backend is not finite although eager is."""
    found = [_measured("the case's own data", verdict, {})]
    for data, other in on_ordinary_data(case):
        seen = examiner.examine(other, spec, twice=False)
        if seen.outcome == verdict.outcome:
            inputs = {name: to_torch(other.tensors[name]).reshape(-1).tolist() for name in _activations(case)}
            found.append(_measured(data, seen, inputs if sum(map(len, inputs.values())) <= _KEPT_VALUES else {}))
    finite = [each for each in found if each and not each.nonfinite]
    breaks = next((each for each in found if each and each.nonfinite), None)
    return max(finite, key=lambda each: each.relative, default=breaks), breaks


def _activations(case: Case) -> list[str]:
    return [name for name, tensor in case.inputs.items() if kind(tensor.dtype) == "float" and tensor.size]


def on_ordinary_data(case: Case) -> Iterator[tuple[str, Case]]:
    for data, scale in _SCALES.items() if _activations(case) else ():
        source, changed = torch.Generator().manual_seed(0), {}
        for name in _activations(case):
            tensor = case.tensors[name]
            values = torch.randn(tensor.shape, generator=source).round(decimals=2) * scale + 0.0
            changed[name] = refilled(tensor, values.to(getattr(torch, tensor.dtype)))
        if runs(other := with_tensors(case, changed)):
            yield data, other


def _measured(data: str, verdict: Verdict, inputs: dict[str, list[float]]) -> Worst | None:
    """None where nothing can be measured, as for a gradient that is missing."""
    arrays = [*verdict.expected[:1], *verdict.actual[:1]]
    if len(arrays) < 2 or not all(each.has_values for each in arrays) or arrays[0].size != arrays[1].size:
        return None
    expected, actual = (as_pairs(to_torch(each)).double().reshape(-1) for each in arrays)
    sound = expected.isfinite()
    if not sound.any():
        return None
    expected, actual = expected[sound], actual[sound]
    if not actual.isfinite().all():
        return Worst(data, verdict.detail, 1.0, True, inputs)
    scale = max(expected.abs().max().item(), actual.abs().max().item(), _SMALLEST)
    return Worst(data, verdict.detail, float(f"{(actual - expected).abs().max().item() / scale:.2g}"), False, inputs)
