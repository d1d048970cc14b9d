"""Causes and source lines from the user's captured program, for what the recording does not show."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fuzz.case.outcomes import Outcome
from fuzz.diagnose.model.bisection import locate
from fuzz.diagnose.model.cuts import Cuts
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.eager.bypass import Site
from fuzz.eager.models import load_model
from fuzz.eager.places import line_of
from fuzz.oracle.verdict import Verdict

_NO_CASE = "No recording of its ops fails in this way, so there is no minimal case."
_NOT_RECORDED = "The captured model has this op, but its recording does not, so there is no minimal case."


def bisected_cause(locator: Locator, verdict: Verdict, bypass: Sequence[Site] = ()) -> Cause | None:
    """A graph pass that the verdict names is the culprit, and the op is then named in the note."""
    located = locate(Cuts(locator, verdict, bypass))
    if located is None:
        return locator.without_a_case(verdict, verdict.graph_pass, []) if verdict.graph_pass else None
    cause = locator.without_a_case(verdict, verdict.graph_pass or located.culprit, located.places)
    steps = _recorded_results(locator, located.culprit, located.places[:1])
    locator.leave_out(steps)
    return replace(cause, steps=steps, note=f"{located.evidence} {_NO_CASE}")


def with_source_lines(locator: Locator, cause: Cause, verdict: Verdict) -> Cause:
    """A recording has no lines for TorchScript, which runs no Python. The captured program has them, by op name."""
    if not cause.steps or any(map(line_of, cause.places)):
        return cause
    if not any(isinstance(part, torch.jit.ScriptModule) for part in load_model(locator.source.target).module.modules()):
        return cause
    names = {step.name for step in cause.result.program.steps}
    return replace(cause, places=_places_of(locator, verdict, names) or cause.places)


def missing_when_captured(locator: Locator, op: str, verdict: Verdict) -> Cause:
    """For an op with no converter, such as `aten.erf`, that the recording does not show: it may be in any branch."""
    name = op.rpartition(".")[2]
    places = _places_of(locator, verdict, {name})
    missing = verdict if name in verdict.detail else Verdict(Outcome.UNSUPPORTED, f"there is no converter for {op}")
    return replace(locator.without_a_case(missing, op.removeprefix("aten."), places), note=_NOT_RECORDED)


def _places_of(locator: Locator, verdict: Verdict, names: set[str]) -> list[str]:
    ops = (inner for outer in Cuts(locator, verdict).ops for inner in outer.with_inner())
    return list(dict.fromkeys(op.place for op in ops if op.name in names and op.place))


def _recorded_results(locator: Locator, op: str, places: list[str]) -> list[str]:
    """The results that this op gives in the recording, at these source lines."""
    recording, lines = locator.source.recording, set(filter(None, map(line_of, places)))
    results = (name for step in recording.case.steps if step.name == op for name in step.outs)
    return [name for name in results if recording.lines.get(name) in lines]
