"""Gives a finding its facts, its remedy and the family that follows from them."""

from dataclasses import replace

import msgspec

from fuzz.backends.protocol import Phase
from fuzz.backends.registry import compiles_slowly, complete, find_backend, status_of
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import BUGS, NUMERIC
from fuzz.diagnose.amplify import amplify
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.experiments import MOST_STEPS, facts_of
from fuzz.diagnose.identify import identify
from fuzz.diagnose.mend import mend
from fuzz.diagnose.records import Found
from fuzz.eager.run import run_case
from fuzz.findings.facts import Facts
from fuzz.findings.naming import cause_name


def located(examiner: Examiner, found: Found) -> Found:
    """With all that decides its family. A refusal states its own cause, so it costs no run."""
    case, spec, verdict = found.case, found.spec, found.verdict
    assert case.finding is not None
    mending = mend(examiner, case, spec, verdict) if verdict.outcome in BUGS and _worth_mending(found) else None
    remedy = mending.changes[0].kind if mending else None
    facts = _shared_facts(examiner, found) or facts_of(examiner, case, spec, verdict, remedy)
    finding = replace(case.finding, family=cause_name(spec.name, facts))
    return replace(found, case=replace(case, finding=finding), facts=facts, mending=mending)


def _shared_facts(examiner: Examiner, found: Found) -> Facts | None:
    """Those that the case has on another backend with the same code, if it fails there as it does here."""
    stages = {each.name: each for each in find_backend(found.spec.name).stages(found.spec)}
    running = (each for each in stages.values() if each.phase == Phase.RUN)  # a crash or a wrong result may name none
    text = stage.shared_with if (stage := stages.get(found.verdict.stage) or next(running, None)) else ""
    if not text or not status_of(spec := complete(Spec.parse(text))).ready:
        return None
    eager = run_case(found.case)
    verdict = examiner.diagnosed(found.case, spec, eager)
    if (verdict.outcome, verdict.symptom.gist) != (found.verdict.outcome, found.verdict.symptom.gist):
        return None
    case = replace(found.case, finding=identify(examiner, found.case, spec, eager, verdict))
    facts = located(examiner, replace(found, case=case, spec=spec, verdict=verdict)).facts
    return facts and msgspec.structs.replace(facts, owner=spec.name)


def explained(examiner: Examiner, found: Found) -> Found:
    """Also with what decides its rank, and with a way round a refusal."""
    found = found if found.facts else located(examiner, found)
    assert found.facts is not None
    if found.verdict.outcome in NUMERIC:
        worst, breaks = amplify(examiner, found.case, found.spec, found.verdict)
        return replace(found, facts=msgspec.structs.replace(found.facts, worst=worst, breaks=breaks))
    if found.mending is None and _worth_mending(found):
        return replace(found, mending=mend(examiner, found.case, found.spec, found.verdict))
    return found


def _worth_mending(found: Found) -> bool:
    return len(found.case.steps) <= MOST_STEPS and not compiles_slowly(found.spec)
