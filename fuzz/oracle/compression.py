"""Judges a compression: compares each weight with what its scheme allows, and the program with its decoded weights."""

from dataclasses import replace

from fuzz.backends.messages import Observation, Variant
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.oracle.native_estimator import NativeEstimator
from fuzz.oracle.verdict import Verdict


def compression_fault(case: Case, seen: Observation, stage: str, estimator: NativeEstimator) -> Verdict | None:
    blame = Verdict(Outcome.VALUE, graph_pass=seen.compressed_by, stage=stage)
    if weight := next((weight for weight in seen.weights if weight.is_off), None):
        detail = f"the {weight.scheme} weight {weight.name} is off by {weight.error:.3g}"
        return replace(blame, detail=f"{detail}, where its scheme allows {weight.allowed:.3g}", weight=weight)
    decoded = seen.variants.get(Variant.DECODED)
    pairs = zip(case.outputs, seen.outputs or (), decoded.outputs or (), strict=False) if decoded else ()
    for index, (name, actual, wanted) in enumerate(pairs):
        if not (actual.has_values and wanted.has_values):
            continue
        if actual.shape != wanted.shape or estimator.differ_grossly(index, wanted, actual):
            return replace(blame, detail=f"{name} is not what the decoded weights give", subject=name)
    return None
