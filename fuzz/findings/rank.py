"""The order in which causes deserve attention: by their harm to code that people ship. Hits play no part."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

from fuzz.case.outcomes import DEATHS, FINDINGS, NUMERIC, SILENT, Outcome
from fuzz.findings.facts import Facts, Oddity
from fuzz.findings.real_models import models_in, models_text
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import FIXED_UPSTREAM, State, TriageStatus, is_fixed_upstream
from fuzz.findings.trait_words import oddity_words

#: Silent wrong results first: a crash is at least noticed.
SEVERITY = tuple(dict.fromkeys((*NUMERIC, *SILENT, *DEATHS, *FINDINGS)))
_LARGE = 0.1  # of a tensor's scale: nobody would take it for rounding
_NEGLIGIBLE = 1e-3  # on all data that was tried: no more than half precision loses anyway


class Usage(IntEnum):
    """How likely it is that someone's code meets a finding."""

    ORDINARY = 0
    UNUSUAL = 1
    CONTRIVED = 2
    DEGENERATE = 3
    REFUSED = 4  # the backend says that it cannot do this
    ARTIFICIAL = 5  # it takes something that only a test would do


_USAGE = {
    Oddity.EMPTY: Usage.DEGENERATE,
    Oddity.RANK_0: Usage.DEGENERATE,
    Oddity.NONFINITE: Usage.DEGENERATE,
    Oddity.CONSTANT: Usage.CONTRIVED,
    Oddity.SIZE_1: Usage.CONTRIVED,
    Oddity.WIDENING: Usage.CONTRIVED,
    Oddity.RUN_TIME_WEIGHT: Usage.CONTRIVED,
    Oddity.BOOLS: Usage.CONTRIVED,
    Oddity.ONE_PIECE: Usage.CONTRIVED,
    Oddity.LONG: Usage.CONTRIVED,
    Oddity.RAW_SPELLING: Usage.ARTIFICIAL,
    Oddity.DEBUG_SWITCH: Usage.ARTIFICIAL,
}  # any other is only unusual
_HARM: dict[str, str] = {
    Outcome.VALUE: "silently wrong values",
    Outcome.GRADIENT: "a silently wrong gradient",
    Outcome.OVERFLOW: "a silent overflow",
    Outcome.SHAPE: "a silently wrong shape",
    Outcome.DTYPE: "a silently wrong dtype",
    Outcome.CRASH: "a crash",
    Outcome.HANG: "a hang",
    Outcome.ERROR: "an error",
    Outcome.UNSUPPORTED: "a refusal",
}


def ranked(rows: Iterable[dict[str, str]], records: Mapping[str, FindingRecord]) -> list[dict[str, str]]:
    """Rows of `findings.csv`, the most important cause first. The rows of a cause are together, in the same order."""
    causes: dict[str, list[dict[str, str]]] = {}
    for row in sorted(rows, key=lambda row: _importance(row, records.get(row["signature"], NO_RECORD))):
        causes.setdefault(row["family"], []).append(row)
    return [row for cause in causes.values() for row in cause]


def reason(record: FindingRecord, row: Mapping[str, str] | None = None) -> str:
    """Why a finding ranks where it does. `row` is its row of `findings.csv`."""
    upstream = f"{FIXED_UPSTREAM}; " if row and is_fixed_upstream(row) else ""
    seen = f"seen in steps of {models_text(models_in(record))}: " if record.models else ""
    return upstream + seen + _harm(record)


def _harm(record: FindingRecord) -> str:
    outcome, facts = record.outcome, record.cause
    harm = _HARM.get(outcome, outcome)
    if facts is None or outcome == Outcome.UNSUPPORTED:
        return harm
    if record.is_torchs_fault:
        return f"{harm}, but the fault is PyTorch's and not the backend's"
    sizes = []
    if facts.worst and not facts.worst.nonfinite:
        sizes.append(f"off by {facts.worst.relative * 100:.3g}% on {facts.worst.data}")
    if facts.breaks:
        sizes.append(f"not finite on {facts.breaks.data}")
    usage = usage_of(outcome, facts)
    odd = ", ".join(map(oddity_words, facts.oddities)) or ("plain layers" if facts.layer else "plain ops")
    if _is_negligible(facts):
        return f"{harm}, but at most {sizes[0]}; {odd}"
    return f"{', '.join([harm, *sizes])}; {usage.name.lower()} code: {odd}"


def usage_of(outcome: str, facts: Facts | None) -> Usage:
    """Two things that are unusual make a case contrived. A finding without facts is taken for an unusual one."""
    if facts is None or outcome == Outcome.UNSUPPORTED:
        return Usage.REFUSED if outcome == Outcome.UNSUPPORTED else Usage.UNUSUAL
    levels = [_USAGE.get(oddity, Usage.UNUSUAL) for oddity in facts.oddities]
    if len(levels) > 1 or _is_negligible(facts):
        levels.append(Usage.CONTRIVED)
    return max(levels, default=Usage.ORDINARY)


def _is_negligible(facts: Facts) -> bool:
    return facts.worst is not None and facts.breaks is None and facts.worst.relative < _NEGLIGIBLE


def _importance(row: Mapping[str, str], record: FindingRecord) -> tuple[Any, ...]:
    outcome, facts = row["outcome"], record.cause
    size = facts.worst.relative if facts and facts.worst and not facts.breaks else 1
    severity = next((index for index, known in enumerate(SEVERITY) if known == outcome), len(SEVERITY))
    return (
        row["state"] == State.FIXED,
        row.get("status", "") not in ("", TriageStatus.NEW, TriageStatus.CONFIRMED),
        record.is_torchs_fault,
        usage_of(outcome, facts),
        0 if outcome in NUMERIC else severity,
        size < _LARGE,
        not record.models,
        not (facts and facts.layer),
        -size,
        len(facts.oddities) if facts else 0,
        len(row.get("ops", "").split()),
        row["signature"],
    )
