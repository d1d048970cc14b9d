"""Names a symptom, and the family of symptoms that share its root. Needs no torch."""

import hashlib
import re
from collections.abc import Sequence

from fuzz.oracle.verdict import READ_BACK, Verdict

_LONGEST = 120  # a signature names a file, and paths are limited on some systems


def signature(backend: str, verdict: Verdict, op: str, trigger: Sequence[str]) -> str:
    """`op` is the one that first goes wrong. It is left out where the trigger has no other."""
    steps = list(dict.fromkeys(trigger))
    culprit = verdict.graph_pass or (op if len(steps) > 1 else "")
    raised = (verdict.failure.type, verdict.failure.function) if verdict.failure else ()
    return _slug(backend, verdict.outcome, culprit, "+".join(steps), *([verdict.named] if verdict.named else raised))


def family(backend: str, verdict: Verdict, op: str, essential: Sequence[str], through_view: bool) -> str:
    """Errs towards merging, so that a count of families does not overstate the bugs found."""
    if verdict.graph_pass:
        # A fusion has one root whatever its symptom. A pass that is wrong on a single op treats each op apart.
        return _slug(backend, verdict.graph_pass, op if len(essential) == 1 else "")
    if verdict.named:
        return _slug(backend, verdict.named)
    if verdict.failure and verdict.failure.function:
        # Python words an IndexError by the list operation that met the bad index, which says nothing of its root.
        gist = "" if verdict.failure.type == "IndexError" else verdict.gist
        return _slug(backend, verdict.failure.function, gist or verdict.failure.type)
    if verdict.failure:
        # A signal says nothing of its place. Ops that die alike on a degenerate shape mostly share the code that does.
        traits = {trait for step in essential for trait in step.split(".")[1:]}
        shape = next((trait for trait in ("empty", "rank0") if trait in traits), "")
        return _slug(backend, verdict.failure.type, verdict.gist or shape or op)
    if through_view:
        return _slug(backend, "write through view")
    if verdict.detail.startswith(READ_BACK):
        return _slug(backend, "input changed", verdict.outcome)
    return _slug(backend, op.removesuffix("_"), verdict.outcome if verdict.outcome in ("gradient", "dtype") else "")


def _slug(*parts: str) -> str:
    text = "-".join(re.sub(r"[^a-z0-9_.+]+", "_", part.lower()) for part in parts if part)
    if len(text) <= _LONGEST:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{text[: _LONGEST - len(digest) - 1]}-{digest}"
