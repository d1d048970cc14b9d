"""A failure's identity as a case's `finding` holds it: `facts` for programs, `symptom` and `trigger` for people."""

from dataclasses import dataclass, replace

import msgspec

from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import Outcome
from fuzz.findings.identity import Identity
from fuzz.findings.symptom import Symptom
from fuzz.findings.trigger import Node, Trigger, notable_places, trigger_from


@dataclass(frozen=True)
class _Facts:
    symptom: Symptom
    steps: list[Node]  # the edges between them are the case's own
    settings: tuple[str, ...] = ()


def with_identity(finding: Finding, identity: Identity) -> Finding:
    """Frames stay out, since a case holds nothing that changes with a line number."""
    symptom = {key: str(value) for key, value in vars(identity.symptom).items() if value and key != "frames"}
    steps = [{"op": it.op, "traits": list(it.traits), "place": it.place} for it in identity.trigger.steps]
    words = [str(each) for each in identity.trigger.steps] or ["input"]
    facts = (finding.facts or {}) | {"symptom": symptom, "steps": steps}
    facts |= {"settings": list(identity.trigger.settings)} if identity.trigger.settings else {}
    return replace(finding, symptom=str(identity.symptom), trigger=words, facts=facts)


def identity_of(case: Case) -> Identity | None:
    """None if the case records no symptom that can be read. A trigger that no longer fits its steps is empty."""
    finding = case.finding or Finding()
    try:
        facts = msgspec.convert(finding.facts, _Facts) if finding.facts else _from_words(case, finding)
    except (msgspec.ValidationError, ValueError):
        return None
    names = {place: step.name.strip("_") for place, step in enumerate(case.steps)}
    fits = all(names.get(node.place) == node.op.removesuffix("_") for node in facts.steps)
    return Identity(facts.symptom, trigger_from(case, facts.steps, facts.settings) if fits else Trigger())


def _from_words(case: Case, finding: Finding) -> _Facts:
    """The migration of a finding without `facts`, as the first release wrote them. Nothing else reads these words."""
    outcome, *parts = (finding.symptom or "").split(" / ", 4)
    in_pass = bool(parts) and (parts[0] == finding.culprit if finding.culprit else len(parts) == 4)
    graph_pass = parts.pop(0) if in_pass else ""
    if len(parts) == 1 and " " in parts[0]:  # no type has a space
        symptom = Symptom(Outcome(outcome), graph_pass, named=parts[0])
    else:
        if len(parts) == 2 and " " in parts[1]:  # nor has a function
            parts.insert(1, "")
        exception, function, gist = [*parts, "", "", ""][:3]
        symptom = Symptom(Outcome(outcome), graph_pass, exception, function, gist)
    words = [each.split(".") for each in finding.trigger or () if each]
    places = notable_places(case)
    pairs = zip(words, places, strict=True) if len(words) == len(places) else ()
    return _Facts(symptom, [Node(op, tuple(traits), place) for (op, *traits), place in pairs])
