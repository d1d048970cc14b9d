"""The cause for an op in the user's graph that has no converter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzz.case.model import PROFILER_OPS, Case
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.locate import results_of_steps
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import only
from fuzz.reducer.edits import without_steps


def missing_op(locator: Locator, op: str, all_missing: Sequence[str]) -> Cause | None:
    """None if the recording does not have it. A case cannot hold an op outside ATen, but its source lines are known."""
    case = locator.source.case
    steps = _steps_of(case, op)
    if not steps:
        foreign = locator.source.recording.foreign.get(op)
        verdict = Verdict(Outcome.UNSUPPORTED, f"there is no converter for {op}")
        return locator.without_a_case(verdict, op, list(dict.fromkeys(foreign))) if foreign else None

    def parts() -> Iterator[Case | None]:
        eager = run_case(case)
        yield only(case, eager, {steps[0]})
        rest = {index for other in all_missing if other != op for index in _steps_of(case, other)}
        if case.steps[steps[0]].op in PROFILER_OPS:  # torch 2.7 traces a marker only if it is also closed
            rest -= {index for index in rest if case.steps[index].operands == case.steps[steps[0]].outs}
        yield without_steps(case, eager, rest)

    cause = locator.cause_in(parts(), case, lambda other: other.outcome == Outcome.UNSUPPORTED and bool(other.named))
    if cause is None:
        return None
    names = results_of_steps(case, steps)
    locator.leave_out(names)
    return replace(cause, places=locator.places(names), steps=names)


def _steps_of(case: Case, op: str) -> list[int]:
    """The indices of the steps with this op or its in-place form, which export functionalises."""
    name = op.partition(".")[2].removesuffix("_functional").strip("_")
    return [index for index, step in enumerate(case.steps) if step.name.strip("_") == name]
