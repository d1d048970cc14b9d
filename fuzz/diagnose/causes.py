"""Finds every cause in a program: reduces the first, cuts it out, and goes on past it."""

from collections.abc import Sequence, Set
from dataclasses import replace

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import find_backend, status_of
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import NOT_JUDGED, PASSES, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Attempt, Cause, Coincidence, Found, Subject
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.models import load_model
from fuzz.eager.recording import record_model
from fuzz.eager.run import Run, run_case
from fuzz.findings.result import as_recorded, result_of
from fuzz.findings.stored import identity_of
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import without_steps
from fuzz.reducer.minimise import cut_down, is_bulky


def record(target: str) -> Subject:
    model = load_model(target)
    recording = record_model(model.module)
    settings = {key: repr(value) for key, value in model.settings.items()}
    return Subject(recording.case, target, recording.places, settings, recording.notes)


def survey(
    examiner: Examiner, subject: Subject, spec: Spec, strict: bool, fixed: Sequence[str], shown: Set[str]
) -> Attempt:
    """Options named in `fixed` are not reduced. Causes with a signature in `shown` need no workaround again."""
    case: Case | None = replace(subject.case, finding=None)
    causes: dict[str, tuple[Found, list[str]]] = {}
    first, unchecked, unexplained = None, list(subject.notes), ""
    while case is not None:
        eager = run_case(case)
        verdict = examiner.examine(case, spec, eager)
        first = first or verdict
        found = None
        if verdict.is_finding(strict):
            before = examiner.runs
            found = investigate(examiner, _roughly_cut(examiner, case, eager, spec, verdict), spec, strict, fixed)
            found = replace(found, runs=examiner.runs - before) if isinstance(found, Found) else found
        if isinstance(found, Found):
            case = _note_and_cut(found, case, eager, subject, causes)
            continue
        if isinstance(found, Coincidence):
            unchecked.append(f"{verdict.detail}, but other data of the same kind does not show it")
            first = replace(verdict, outcome=Outcome.PRECISION) if first is verdict else first
        elif verdict.is_finding(strict):
            unexplained = f"{verdict.outcome} ({verdict.detail}), which a fresh worker does not repeat"
        elif verdict.outcome in NOT_JUDGED:
            unchecked.append(("past the causes above: " if causes else "") + verdict.detail)
        break
    assert first is not None
    caveat = status_of(spec).caveat
    worked = [
        Cause(
            as_recorded(it.case, None, caveat),
            places,
            "" if key in shown else _workaround(examiner, subject, spec, it, len(causes)),
            it.runs,
        )
        for key, (it, places) in causes.items()
    ]
    cured = len(worked) == 1 and worked[0].workaround  # and so the model itself has been converted
    if subject.model and not cured and find_backend(spec.name).takes_models:
        own = examiner.examine(subject.case, spec, model=subject.model)
        symptoms = {each.verdict.symptom for each, _ in causes.values()}
        if causes and own.failure and own.is_finding() and own.symptom not in symptoms:
            unexplained = f"the model as it stands also fails in a way that its recording does not: {_said(own)}"
        elif not causes and own.is_finding():
            first, unexplained = own, f"the model fails as it stands, but its recording does not: {_said(own)}"
        elif own.outcome in NOT_JUDGED and own.detail not in unchecked:
            first = own if not causes and own.shortfall == Shortfall.CAPTURE else first
            unchecked.append(f"the model as it stands: {own.detail}")
    return Attempt(result_of(subject.case, None, as_seen(spec, first), caveat), worked, unchecked, unexplained)


def _roughly_cut(examiner: Examiner, case: Case, eager: Run, spec: Spec, verdict: Verdict) -> Case:
    """A diagnosis evaluates the program after every pass, so it waits until the program is small."""
    if not is_bulky(eager) or verdict.outcome == Outcome.PRECISION:
        return case
    return cut_down(
        case, lambda it: examiner.examine(it, spec, twice=False).symptom == verdict.symptom, verdict.subject
    )


def _note_and_cut(
    found: Found, case: Case, eager: Run, subject: Subject, causes: dict[str, tuple[Found, list[str]]]
) -> Case | None:
    finding = found.case.finding or Finding()
    known, whole = identity_of(found.case), trigger_of(case, eager)
    needed = [place for place, step in enumerate(case.steps) if step.outs and step.outs in found.steps]
    cut = set(needed[-1:])
    if (
        finding.outcome == Outcome.UNSUPPORTED and len(needed) == 1
    ):  # the same op elsewhere needs no reduction of its own
        cut |= {it.place for guilty in whole.steps if guilty.place in needed for it in whole.steps if it == guilty}
    if not cut and known and (place := known.trigger.find_in(whole)) is not None:
        cut = {place}
    names = [name for place in sorted({*needed, *cut}) for name in case.steps[place].outs]
    found, earlier = causes.get(finding.signature or "", (found, []))
    places = dict.fromkeys([*earlier, *(subject.places[name] for name in names if name in subject.places)])
    causes[finding.signature or ""] = found, list(places)
    return without_steps(case, eager, cut) if cut else None


def _workaround(examiner: Examiner, subject: Subject, spec: Spec, found: Found, causes: int) -> str:
    """Tried on the whole model where this is its only cause, and else on the minimal case."""
    graph_pass = found.verdict.graph_pass
    offer = find_backend(spec.name).without_pass(spec, graph_pass) if graph_pass else None
    if offer is None:
        return ""
    case, model = (subject.case, subject.model) if causes == 1 else (found.case, "")
    verdict = examiner.examine(case, offer[0], model=model)
    if model and verdict.outcome == Outcome.UNCHECKED:
        verdict = examiner.examine(case, offer[0])
    return offer[1] if verdict.outcome in PASSES else ""


def _said(verdict: Verdict) -> str:
    where = f" in {verdict.failure.culprit or verdict.failure.function}" if verdict.failure else ""
    return f"{verdict.outcome}{where}: {verdict.detail}"
