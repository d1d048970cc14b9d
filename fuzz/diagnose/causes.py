"""Finds every cause in a program: reduces the first, cuts it out, and goes on past it."""

from dataclasses import replace

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.campaign.reports import Cause, Coincidence, Found, Subject, Survey
from fuzz.case.model import Case, Finding
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import investigate
from fuzz.eager.models import load_model
from fuzz.eager.recording import record_model
from fuzz.eager.run import Run, run_case
from fuzz.oracle.matching import matching_step
from fuzz.oracle.trigger import step_triggers
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import without_steps
from fuzz.reducer.minimise import cut_down, is_bulky


def record(examiner: Examiner, target: str) -> Subject:
    model = load_model(target)
    recording = record_model(model.module)
    settings = {key: repr(value) for key, value in model.settings.items()}
    return Subject(recording.case, target, recording.places, settings, recording.notes)


def survey(examiner: Examiner, subject: Subject, spec: Spec, strict: bool, fixed: list[str], shown: set[str]) -> Survey:
    """Options named in `fixed` are not reduced. Causes with a signature in `shown` need no workaround again."""
    case: Case | None = replace(subject.case, finding=None)
    causes: dict[str, Cause] = {}
    first, unchecked, unexplained = None, list(subject.notes), ""
    while case is not None:
        eager = run_case(case)
        verdict = examiner.examine(case, spec, eager)
        first = first or verdict
        found = None
        if verdict.is_finding(strict):
            before = examiner.runs
            found = investigate(examiner, _roughly_cut(examiner, case, eager, spec, verdict), spec, (), strict, fixed)
            found = replace(found, runs=examiner.runs - before) if isinstance(found, Found) else found
        if isinstance(found, Found):
            case = _note_and_cut(found, case, eager, subject, causes)
            continue
        if isinstance(found, Coincidence):
            unchecked.append(f"{verdict.detail}, but other data of the same kind does not show it")
            first = replace(verdict, outcome="precision") if first is verdict else first
        elif verdict.is_finding(strict):
            unexplained = f"{verdict.outcome} ({verdict.detail}), which a fresh worker does not repeat"
        elif verdict.outcome in ("unchecked", "skipped"):
            unchecked.append(("past the causes above: " if causes else "") + verdict.detail)
        break
    assert first is not None
    worked = [
        each if key in shown else replace(each, workaround=_workaround(examiner, subject, spec, each, len(causes)))
        for key, each in causes.items()
    ]
    cured = len(worked) == 1 and worked[0].workaround  # and so the model itself has been converted
    if subject.model and not cured and find_backend(spec.name).takes_models:
        own = examiner.examine(subject.case, spec, model=subject.model)
        symptoms = {each.found.case.finding.symptom for each in worked if each.found.case.finding}
        if causes and own.failure and own.is_finding() and own.symptom not in symptoms:
            unexplained = f"the model as it stands also fails in a way that its recording does not: {_said(own)}"
        elif not causes and own.is_finding():
            first, unexplained = own, f"the model fails as it stands, but its recording does not: {_said(own)}"
        elif own.outcome in ("unchecked", "skipped") and own.detail not in unchecked:
            first = own if not causes and own.detail.startswith("torch cannot capture") else first
            unchecked.append(f"the model as it stands: {own.detail}")
    return Survey(first.outcome, first.detail, worked, unchecked, unexplained)


def _roughly_cut(examiner: Examiner, case: Case, eager: Run, spec: Spec, verdict: Verdict) -> Case:
    """A diagnosis evaluates the program after every pass, so it waits until the program is small."""
    if not is_bulky(eager) or verdict.outcome == "precision":
        return case
    return cut_down(
        case, lambda it: examiner.examine(it, spec, twice=False).symptom == verdict.symptom, verdict.subject
    )


def _note_and_cut(found: Found, case: Case, eager: Run, subject: Subject, causes: dict[str, Cause]) -> Case | None:
    finding = found.case.finding or Finding()
    trigger, triggers = finding.trigger or [], step_triggers(case, eager)
    needed = [place for place, step in enumerate(case.steps) if step.outs and step.outs in found.steps]
    cut = set(needed[-1:])
    if finding.outcome == "unsupported" and len(needed) == 1:  # the same op elsewhere needs no reduction of its own
        cut |= {place for place, each in enumerate(triggers) if each == triggers[needed[0]]}
    if not cut and (place := matching_step(trigger, triggers)) is not None:
        cut = {place}
    names = [name for place in sorted({*needed, *cut}) for name in case.steps[place].outs]
    earlier = causes.get(finding.signature or "", Cause(found, []))
    places = dict.fromkeys([*earlier.places, *(subject.places[name] for name in names if name in subject.places)])
    causes[finding.signature or ""] = replace(earlier, places=list(places))
    return without_steps(case, eager, cut) if cut else None


def _workaround(examiner: Examiner, subject: Subject, spec: Spec, cause: Cause, causes: int) -> str:
    """Tried on the whole model where this is its only cause, and else on the minimal case."""
    finding = cause.found.case.finding or Finding()
    in_pass = finding.culprit in (finding.symptom or "").split(" / ")[1:2]
    offer = find_backend(spec.name).without_pass(spec, finding.culprit or "") if in_pass else None
    if offer is None:
        return ""
    case, model = (subject.case, subject.model) if causes == 1 else (cause.found.case, "")
    verdict = examiner.examine(case, offer[0], model=model)
    if model and verdict.outcome == "unchecked":
        verdict = examiner.examine(case, offer[0])
    return offer[1] if verdict.outcome in ("agree", "precision") else ""


def _said(verdict: Verdict) -> str:
    where = f" in {verdict.failure.culprit or verdict.failure.function}" if verdict.failure else ""
    return f"{verdict.outcome}{where}: {verdict.detail}"
