"""Names a failure: its culprit, its signature and a first guess at its cause."""

import bisect
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from fuzz.backends.messages import Shortfall
from fuzz.backends.quantising import QUANTISE
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.display import type_text
from fuzz.case.model import Case, CaseError, Finding
from fuzz.case.outcomes import NUMERIC, SILENT, Evidence, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.records import Investigation
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import Run, run_case
from fuzz.findings.identity import Identity
from fuzz.findings.leads import lead_in
from fuzz.findings.result import Result, result_of
from fuzz.findings.signature import rough_cause, signature, slug
from fuzz.findings.stored import identity_of, with_identity
from fuzz.findings.trigger import THROUGH_VIEW
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import keep_steps


def replay(examiner: Examiner, case: Case, spec: Spec, strict: bool = False, path: Path | None = None) -> Result:
    return replayed(examiner, case, spec, strict, path)[0]


def replayed(
    examiner: Examiner, case: Case, spec: Spec, strict: bool = False, path: Path | None = None
) -> tuple[Result, Investigation]:
    """The result, and a `Investigation` with which to look further into a failure."""
    eager = run_case(case)
    verdict = examiner.examine(case, spec, eager, diagnose=True).counted(strict)
    finding = identify(examiner, case, spec, eager, verdict) if verdict.is_finding(strict) else as_seen(spec, verdict)
    if case.finding and finding.signature and _is_as_recorded(case, spec, finding, verdict):
        finding = replace(finding, signature=case.finding.signature)
    found = Investigation(replace(case, finding=finding), spec, verdict)
    result = replace(
        result_of(case, path, finding, resolve(spec).status().caveat),
        seen=verdict.symptom,
        in_pass=bool(verdict.graph_pass),
        eager_version=torch.__version__.partition("+")[0],
        expected=", ".join(map(type_text, verdict.expected)),
        actual=", ".join(map(type_text, verdict.actual)),
        values_checked=verdict.values_checked,
        shortfall=verdict.shortfall,
    )
    recorded = result.recorded
    values_unseen = verdict.outcome == Outcome.AGREE and not verdict.values_checked
    # A mock compares the inputs that it reads back, so a value fault that it found can be seen to be gone.
    found_on_this_mock = recorded is not None and recorded.evidence == result.evidence == Evidence.MOCK
    if recorded and recorded.outcome in (*NUMERIC, Outcome.PRECISION) and values_unseen and not found_on_this_mock:
        detail = f"the recorded {recorded.outcome} fault cannot show here"
        shortfall = Shortfall.ABILITY if result.evidence != recorded.evidence else None
        return replace(result, outcome=Outcome.UNCHECKED, detail=detail, shortfall=shortfall), found
    family = recorded.family if recorded and result.is_recorded else None
    return replace(result, family=family or result.family), found


def _is_as_recorded(case: Case, spec: Spec, finding: Finding, verdict: Verdict) -> bool:
    """Whether this is the recorded failure, even if the rules gave it another outcome then. It keeps its signature."""
    recorded, known = case.finding or Finding(), identity_of(case)
    if not (known and recorded.signature and verdict.failure) or recorded.backend_name != spec.name:
        return False
    if known.trigger.steps != trigger_of(case, run_case(case)).steps:
        return False
    if known.symptom == verdict.symptom:
        return recorded.culprit == finding.culprit
    return known.symptom == replace(verdict, outcome=known.symptom.outcome, named="").symptom


def as_seen(spec: Spec, verdict: Verdict) -> Finding:
    """What ran and its outcome, with no signature yet."""
    status = resolve(spec).status()
    return Finding(
        spec.portable,
        status.version,
        str(verdict.outcome),
        summary=verdict.detail,
        evidence=str(status.evidence),
        symptom=str(verdict.symptom),
        kernels=list(verdict.kernels) or None,
    )


def identify(examiner: Examiner, case: Case, spec: Spec, eager: Run, verdict: Verdict) -> Finding:
    identity = Identity(verdict.symptom, trigger_of(case, eager, spec))
    trigger = identity.trigger
    nodes = list(trigger.steps) if verdict.outcome == Outcome.PRECISION else trigger.essential
    if verdict.harm:  # its minimal case starts at the step that loses the digits, and ends where that shows
        nodes = nodes[:1]
    elif QUANTISE in spec.options and (lead := lead_in(identity, verdict.detail)):
        # A result may be quantised only because a later layer reads it, so a prefix does not end at the faulty step.
        nodes = [node for node in nodes if node.place <= lead.place] or nodes
    elif not verdict.graph_pass:
        indices, fails = [node.place for node in nodes], fails_alike(examiner, spec, verdict, any_drift=True)
        nodes = nodes[: _shortest_failing_prefix(case, eager, indices, fails)]
    op = nodes[-1].op if nodes else "input"
    through_view = any(THROUGH_VIEW in node.traits for node in trigger.essential)
    through_view |= verdict.outcome in NUMERIC and _view_shares_a_live_value(case, eager, verdict)
    name, steps = slug(spec.name, verdict.delegate), [case.steps[node.place] for node in nodes]
    steps = [step for step in steps if not step.is_quantised] or steps  # quantising is a part of the op it surrounds
    return replace(
        with_identity(as_seen(spec, verdict), identity),
        signature=signature(name, identity, op),
        family=rough_cause(name, identity, op, through_view, verdict.read_back),
        culprit=verdict.graph_pass or (steps[-1].name if steps else op),
    )


def fails_alike(examiner: Examiner, spec: Spec, verdict: Verdict, any_drift: bool = False) -> Callable[[Case], bool]:
    """The reducer's predicate: a part of the program has the symptom of the whole.

    With `any_drift`, a part shows the whole's `precision` even if it differs too little to have that outcome.
    """
    is_drift = verdict.outcome == Outcome.PRECISION and not verdict.harm

    def fails(case: Case) -> bool:
        other = examiner.examine(case, spec, diagnose=verdict.outcome in SILENT, twice=False)
        if is_drift:
            return other.drifts if any_drift else other.counted(strict=True).outcome == Outcome.PRECISION
        return other.symptom == verdict.symptom

    return fails


def _view_shares_a_live_value(case: Case, eager: Run, verdict: Verdict) -> bool:
    """Whether a view's base is also read elsewhere. A backend that reuses an operand's memory can corrupt it."""
    reads = Counter([*(name for step in case.steps for name in set(step.operands)), *case.outputs, verdict.subject])
    return any(
        reads[base] > 1 + (base == verdict.subject and verdict.outcome == Outcome.GRADIENT)
        for step in case.steps
        for base in step.operands[:1]
        if not step.writes and any(getattr(eager.values[name], "_base", None) is not None for name in step.outs)
    )


def _shortest_failing_prefix(case: Case, eager: Run, indices: list[int], fails: Callable[[Case], bool]) -> int:
    """How many of the steps at `indices` the shortest failing prefix has. The whole case is known to fail."""

    def passes(last: int) -> bool:
        try:
            return not fails(keep_steps(case, eager, range(last + 1)))
        except CaseError:
            return True

    longest_first = indices[:-1][::-1]
    return len(indices) - bisect.bisect_left(longest_first, True, key=passes)
