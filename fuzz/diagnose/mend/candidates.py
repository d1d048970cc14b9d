"""Lists the rewrites that are worth a run of the backend, least invasive first."""

from collections.abc import Iterator, Sequence

import torch

from fuzz.case.model import PROFILER_OPS, Step
from fuzz.case.outcomes import NUMERIC, Outcome
from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.case.stand_ins import STAND_IN_NAMES

_REPLACING = (
    RemedyKind.DEFINITION,
    RemedyKind.FOLD,
    RemedyKind.DECOMPOSITION,
    RemedyKind.COMPOSITE_PARTS,
    RemedyKind.DECOMPOSITION_AT_ANY_SIZE,
    RemedyKind.DECOMPOSITION_IN_FULL,
)
_FOR_WRITES = (RemedyKind.COPY_BACK, RemedyKind.RETURNED_VALUE, RemedyKind.OUT_OF_PLACE)
#: These change nearly every call, so they are tried only for the outcomes that they can fix.
_ONLY_FOR_OUTCOMES: dict[RemedyKind, Sequence[str]] = {
    RemedyKind.RESULT_CAST: (Outcome.DTYPE,),
    RemedyKind.RESULT_SHAPE: (Outcome.SHAPE, Outcome.ERROR),
    RemedyKind.FLATTEN_FIRST: (Outcome.SHAPE, Outcome.ERROR, Outcome.UNSUPPORTED, *NUMERIC),
    RemedyKind.CLAMP_CONSTANT: (Outcome.OVERFLOW,),
}


def rewrites_of(steps: Sequence[Step], outcome: str) -> Iterator[Change]:
    """Rewrites of these steps, last step first. The standard ops that the reducer put in are tried last."""
    last_first = steps[::-1]
    for step in sorted(last_first, key=lambda step: step.name in STAND_IN_NAMES and not step.writes):
        for kind in RemedyKind:
            if (
                kind not in SETTINGS
                and outcome in _ONLY_FOR_OUTCOMES.get(kind, [outcome])
                and _suits(kind, step, outcome)
            ):
                yield Change(kind, step.name)


def replacements_of(op: str) -> list[Change]:
    """The rewrites that can remove an op altogether. They are used when no step shows how the op is called."""
    kinds = _FOR_WRITES if Step([], f"aten.{op}").writes else _REPLACING
    return [Change(kind, op) for kind in kinds if op.isidentifier() and hasattr(torch.ops.aten, op)]


def _suits(kind: RemedyKind, step: Step, outcome: str) -> bool:
    if step.op in PROFILER_OPS or kind == RemedyKind.DROP_MARKERS:
        return step.op in PROFILER_OPS and kind == RemedyKind.DROP_MARKERS
    if step.writes or kind in _FOR_WRITES:
        return step.writes and kind in _FOR_WRITES
    if kind == RemedyKind.RESULT_SHAPE and outcome == Outcome.ERROR:
        return [] in step.args[:2]
    if step.is_quantised:
        return kind in (RemedyKind.CONTIGUOUS, RemedyKind.PROMOTION)
    return step.op.startswith("aten.") and step.name != "sym_size"
