"""The order in which causes deserve attention: by their harm to code that people ship. Hits play no part."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

from fuzz.case.outcomes import DEATHS, FINDINGS, NUMERIC, SILENT, Outcome
from fuzz.findings.facts import NEGLIGIBLE, Facts, Oddity
from fuzz.findings.real_models import models_in, models_text
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import FIXED_UPSTREAM, State, TriageStatus, is_fixed_upstream
from fuzz.findings.trait_words import oddity_words

#: Silent wrong results first: a crash is at least noticed.
SEVERITY = tuple(dict.fromkeys((*NUMERIC, *SILENT, *DEATHS, *FINDINGS)))
_LARGE = 0.1  # of a tensor's scale: nobody would take it for rounding


class Usage(IntEnum):
    """How likely it is that someone's code meets a finding."""

    ORDINARY = 0
    UNUSUAL = 1
    CONTRIVED = 2
    DEGENERATE = 3
    REFUSED = 4  # the backend says that it cannot do this
    ARTIFICIAL = 5  # it takes something that only a test would do


class Breadth(IntEnum):
    """How many of the programs that use a finding's ops get a wrong number."""

    PLAINEST_CALL = 0  # one op with no optional argument, on any data
    SOME_CALLS = 1
    SPECIAL_DATA = 2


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
    Oddity.UNDOCUMENTED: Usage.REFUSED,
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
    seen = f"seen in steps of {models_text(models)}: " if (models := _models_that_count(record)) else ""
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
    if _breadth(record) == Breadth.PLAINEST_CALL:
        harm += " in the op's plainest call"
    usage = usage_of(outcome, facts)
    odd = ", ".join(map(oddity_words, facts.oddities)) or ("plain layers" if facts.layer else "plain ops")
    if _is_negligible(facts):
        return f"{harm}, but at most {sizes[0]}; {odd}"
    if count := facts.architectures:
        odd += f", as in {count} real architecture{'s' if count > 1 else ''}"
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
    return facts.worst is not None and facts.breaks is None and facts.worst.relative < NEGLIGIBLE


def _breadth(record: FindingRecord) -> Breadth:
    facts, steps = record.cause, record.trigger_steps
    if facts is None or record.outcome not in NUMERIC:
        return Breadth.SOME_CALLS
    if facts.needs_special_data:
        return Breadth.SPECIAL_DATA
    is_plainest = len(steps) == 1 and not steps[0].traits and not facts.needs and not facts.graph_pass
    return Breadth.PLAINEST_CALL if is_plainest and facts.shows_on_any_data else Breadth.SOME_CALLS


def _models_that_count(record: FindingRecord) -> list[str]:
    """A window's values are made up, so a fault that needs special ones says nothing of the model."""
    return [] if record.cause and record.cause.needs_special_data else models_in(record)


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
        _breadth(record),
        size < _LARGE,
        not _models_that_count(record),
        -(facts.architectures if facts else 0),
        not (facts and facts.layer),
        -size,
        len(facts.oddities) if facts else 0,
        len(row.get("ops", "").split()),
        row["signature"],
    )
