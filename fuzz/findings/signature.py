"""Names a failure, and guesses its cause. No code parses these names."""

import hashlib
import re

from fuzz.case.outcomes import Outcome
from fuzz.findings.identity import Identity

_LONGEST = 120  # a signature names a file, and paths are limited on some systems


def signature(backend: str, identity: Identity, op: str) -> str:
    """`op` is the one that first goes wrong. It is left out where the trigger has no other."""
    symptom, steps = identity.symptom, list(dict.fromkeys(map(str, identity.trigger.steps))) or ["input"]
    culprit = symptom.graph_pass or (op if len(steps) > 1 else "")
    program = "+".join([*steps, *identity.trigger.settings])
    return slug(backend, symptom.outcome, culprit, program, symptom.named, symptom.exception, symptom.function)


def rough_cause(backend: str, identity: Identity, op: str, through_view: bool, read_back: bool) -> str:
    """The cause that one run suggests, used if experiments add nothing. In doubt it merges causes."""
    symptom = identity.symptom
    if symptom.graph_pass:
        # A fusion has one cause whatever its symptom. A pass that is wrong on a single op treats each op apart.
        return slug(backend, symptom.graph_pass, op if identity.trigger.is_one_step else "")
    if symptom.named:
        return slug(backend, symptom.named)
    if symptom.function:
        # An IndexError's message names only the list operation, which says nothing of the cause.
        gist = "" if symptom.exception == "IndexError" else symptom.gist
        return slug(backend, symptom.function, gist or symptom.exception)
    if symptom.exception:
        # A signal has no source line. Ops that die alike on an empty or 0-dim tensor mostly share the faulty code.
        traits = {trait for step in identity.trigger.essential for trait in step.traits}
        shape = next((trait for trait in ("empty", "rank0") if trait in traits), "")
        return slug(backend, symptom.exception, symptom.gist or shape or op)
    if through_view:
        return slug(backend, "write through view")
    if read_back:
        return slug(backend, "input changed", symptom.outcome)
    apart = symptom.outcome in (Outcome.GRADIENT, Outcome.DTYPE)
    return slug(backend, op.removesuffix("_"), symptom.outcome if apart else "")


def slug(*parts: str) -> str:
    text = "-".join(re.sub(r"[^a-z0-9_.+]+", "_", part.lower()) for part in parts if part)
    if len(text) <= _LONGEST:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{text[: _LONGEST - len(digest) - 1]}-{digest}"
