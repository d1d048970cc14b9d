"""Gives a finding its facts, its remedy and the name of its cause."""

from collections.abc import Collection
from dataclasses import replace

import msgspec

from fuzz.backends.protocol import Phase
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import BUGS, NUMERIC
from fuzz.case.remedy import RemedyKind
from fuzz.diagnose.amplify import amplify
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.experiments import MOST_STEPS, facts_of
from fuzz.diagnose.identify import identify
from fuzz.diagnose.mend import find_remedy, has_rewrite
from fuzz.diagnose.real_use import architectures_with
from fuzz.diagnose.records import Investigation
from fuzz.eager.run import run_case
from fuzz.findings.facts import Facts
from fuzz.findings.naming import cause_name


def located(examiner: Examiner, found: Investigation) -> Investigation:
    """Adds the facts that decide its cause. An `unsupported` error states its own cause, so it costs no run.

    A remedy is sought only if it could be of a kind that is a clue to the cause.
    """

    def remedy_kind(clues: Collection[RemedyKind]) -> RemedyKind | None:
        nonlocal found
        if found.verdict.outcome in BUGS and _can_afford_remedy(found) and has_rewrite(found.case, clues):
            found = mended(examiner, found)
        return found.mending.changes[0].kind if found.mending else None

    case, spec = found.case, found.spec
    assert case.finding is not None
    facts = _shared_facts(examiner, found) or facts_of(examiner, case, spec, found.verdict, remedy_kind)
    finding = replace(case.finding, family=cause_name(spec.name, facts))
    return replace(found, case=replace(case, finding=finding), facts=facts)


def _shared_facts(examiner: Examiner, found: Investigation) -> Facts | None:
    """The case's facts on another backend that shares the failing stage's code, if it fails there in the same way."""
    stages = {stage.name: stage for stage in resolve(found.spec).stages()}
    running = (stage for stage in stages.values() if stage.phase == Phase.RUN)
    stage = stages.get(found.verdict.stage) or next(running, None)  # a crash or a wrong result may name no stage
    if stage is None or not stage.shared_with:
        return None
    other = resolve(Spec.parse(stage.shared_with))
    if not other.status().ready:
        return None
    spec = other.spec
    eager = run_case(found.case)
    verdict = examiner.diagnosed(found.case, spec, eager)
    if (verdict.outcome, verdict.symptom.gist) != (found.verdict.outcome, found.verdict.symptom.gist):
        return None
    case = replace(found.case, finding=identify(examiner, found.case, spec, eager, verdict))
    facts = located(examiner, Investigation(case, spec, verdict)).facts
    return facts and msgspec.structs.replace(facts, owner=spec.name)


def measured(examiner: Examiner, found: Investigation) -> Investigation:
    """As `located`, and adds the facts that decide its rank."""
    found = found if found.facts else located(examiner, found)
    assert found.facts is not None
    facts = found.facts
    if found.verdict.outcome in BUGS and not facts.oddities:
        facts = msgspec.structs.replace(facts, architectures=architectures_with(found.case))
    if found.verdict.outcome in NUMERIC:
        facts = amplify(examiner, found.case, found.spec, found.verdict, facts)
    return replace(found, facts=facts)


def mended(examiner: Examiner, found: Investigation) -> Investigation:
    """Adds its remedy, unless one has been sought already."""
    if found.mending is not None or not _can_afford_remedy(found):
        return found
    return replace(found, mending=find_remedy(examiner, found.case, found.spec, found.verdict))


def explained(examiner: Examiner, found: Investigation) -> Investigation:
    """Adds all of its facts, and its remedy."""
    return mended(examiner, measured(examiner, found))


def _can_afford_remedy(found: Investigation) -> bool:
    return len(found.case.steps) <= MOST_STEPS and not resolve(found.spec).compiles_slowly()
