"""A failure's identity as a case's `finding` holds it: `facts` for programs, `symptom` and `trigger` for people."""

from dataclasses import dataclass, replace

import msgspec

from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import Outcome
from fuzz.findings.identity import Identity
from fuzz.findings.symptom import Symptom
from fuzz.findings.trigger import Node, Trigger, notable_indices, trigger_from


@dataclass(frozen=True)
class _StoredIdentity:
    symptom: Symptom
    steps: list[Node]  # the edges between them are the case's own
    settings: tuple[str, ...] = ()


def with_identity(finding: Finding, identity: Identity) -> Finding:
    """Frames stay out, since a case holds nothing that changes with a line number."""
    symptom = {key: str(value) for key, value in vars(identity.symptom).items() if value and key != "frames"}
    steps = [{"op": node.op, "traits": list(node.traits), "place": node.place} for node in identity.trigger.steps]
    words = [str(node) for node in identity.trigger.steps] or ["input"]
    facts = (finding.facts or {}) | {"symptom": symptom, "steps": steps}
    facts |= {"settings": list(identity.trigger.settings)} if identity.trigger.settings else {}
    return replace(finding, symptom=str(identity.symptom), trigger=words, facts=facts)


def identity_of(case: Case) -> Identity | None:
    """None if the case records no symptom that can be read. A trigger that no longer fits its steps is empty."""
    finding = case.finding or Finding()
    try:
        facts = msgspec.convert(finding.facts, _StoredIdentity) if finding.facts else _from_words(case, finding)
    except (msgspec.ValidationError, ValueError):
        return None
    names = {index: step.name.strip("_") for index, step in enumerate(case.steps)}
    fits = all(names.get(node.place) == node.op.removesuffix("_") for node in facts.steps)
    return Identity(facts.symptom, trigger_from(case, facts.steps, facts.settings) if fits else Trigger())


def _from_words(case: Case, finding: Finding) -> _StoredIdentity:
    """Reads a finding without `facts`, as the first release wrote them."""
    outcome, *parts = (finding.symptom or "").split(" / ", 4)
    in_pass = bool(parts) and (parts[0] == finding.culprit if finding.culprit else len(parts) == 4)
    graph_pass = parts.pop(0) if in_pass else ""
    if len(parts) == 1 and " " in parts[0]:  # so it is no exception's type
        symptom = Symptom(Outcome(outcome), graph_pass, named=parts[0])
    else:
        if len(parts) == 2 and " " in parts[1]:  # so it is no function's name
            parts.insert(1, "")
        exception, function, gist = [*parts, "", "", ""][:3]
        symptom = Symptom(Outcome(outcome), graph_pass, exception, function, gist)
    words = [step.split(".") for step in finding.trigger or () if step]
    indices = notable_indices(case)
    pairs = zip(words, indices, strict=True) if len(words) == len(indices) else ()
    return _StoredIdentity(symptom, [Node(op, tuple(traits), index) for (op, *traits), index in pairs])
