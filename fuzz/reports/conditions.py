"""The conditions under which an op fails, in words. Needs no torch."""

from collections.abc import Mapping

from fuzz.findings.blame import OpBlame
from fuzz.findings.trait_words import trait_words
from fuzz.reports.wording import OUTCOME_VERBS, listed


def condition(blame: OpBlame, options: Mapping[str, str]) -> str:
    """`options` are those of the backend that the failure needs."""
    outcome = blame.finding.outcome
    parts = [OUTCOME_VERBS.get(outcome, f"ends in {outcome}")]
    if blame.traits:
        parts.append(f"with {listed([trait_words(trait) for trait in blame.traits])}")
    neighbours = [
        f"{word} {listed(list(dict.fromkeys(ops)))}"
        for word, ops in (("after", blame.before), ("followed by", blame.after))
        if ops
    ]
    if neighbours:
        parts.append(", and ".join(neighbours))
    if len(parts) == 1:
        parts.append("in uses like the example")
    text = " ".join(parts)
    if blame.graph_pass:
        text += f", in the pass {blame.graph_pass}"
    if options:
        text += f", under {listed([f'{key}={value}' for key, value in options.items()])}"
    return text
