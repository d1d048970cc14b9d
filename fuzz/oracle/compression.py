"""Judges a compression: each weight is held to its scheme, and the program to the weights as they were decoded."""

from dataclasses import replace

from fuzz.backends.messages import Observation, Variant
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.eager.arrays import to_torch
from fuzz.oracle.model_values import distance
from fuzz.oracle.verdict import Verdict

_GROSS = 0.25  # of an element's scale: two programs in low precision may round in different orders


def compression_fault(case: Case, seen: Observation, stage: str) -> Verdict | None:
    blame = Verdict(Outcome.VALUE, graph_pass=seen.compressed_by, stage=stage)
    if weight := next((each for each in seen.weights if each.is_off), None):
        detail = f"the {weight.scheme} weight {weight.name} is off by {weight.error:.3g}"
        return replace(blame, detail=f"{detail}, where its scheme allows {weight.allowed:.3g}", weight=weight)
    decoded = seen.variants.get(Variant.DECODED)
    pairs = zip(case.outputs, seen.outputs or (), decoded.outputs or (), strict=False) if decoded else ()
    for name, actual, wanted in pairs:
        if not (actual.has_values and wanted.has_values):
            continue
        if actual.shape != wanted.shape or distance(to_torch(wanted), actual) > _GROSS:
            return replace(blame, detail=f"{name} is not what the decoded weights give", subject=name)
    return None
