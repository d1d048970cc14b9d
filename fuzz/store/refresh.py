"""Updates a finding's record after a replay. Its signature stays, and with it its history and its decisions."""

import contextlib
from dataclasses import replace

import msgspec

from fuzz.backends.versions import at_or_after
from fuzz.case.document import to_text
from fuzz.findings.facts import Facts
from fuzz.findings.record import FindingRecord
from fuzz.findings.result import Result
from fuzz.store.files import StoreError, read_bytes, write_whole
from fuzz.store.results import Results

#: Where and how it was first found, and what people added. A replay changes none of them.
_LASTING = ("backend", "version", "evidence", "link", "environment")


def is_stale(record: FindingRecord, version: str) -> bool:
    """Whether a replay on this release could add to this record."""
    if record.has_unchecked_remedy:
        return True
    facts = record.cause
    return facts is None or not at_or_after(facts.fails_in, version) or _is_back(facts, version)


def _is_back(facts: Facts, version: str) -> bool:
    """Whether a failure on this version disproves the fix. A release from before the fix is expected to fail."""
    return bool(facts.fixed_in) and at_or_after(version, facts.fixed_in)


def refresh(results: Results, result: Result) -> None:
    """For a replay that showed the recorded failure. One on an older release, or by other means, changes nothing."""
    recorded = result.recorded
    assert recorded is not None and recorded.signature is not None and result.case is not None
    old = results.finding_record(recorded.signature)
    facts = old.cause
    latest = facts.fails_in if facts else recorded.version or ""
    if not result.refreshed or result.evidence != recorded.evidence or not at_or_after(result.version, latest):
        return
    finding, record = result.refreshed
    if facts and record.cause and not _is_back(facts, result.version):
        record = record.updated(cause=msgspec.structs.replace(record.cause, fixed_in=facts.fixed_in))
    new = {key: value for key, value in record.updated(refreshed=True).stored.items() if key not in _LASTING}
    results.observations.add_changes(recorded.signature, new)
    edited = [key for key in ("summary", "culprit") if key in old.stored and old.stored[key] != getattr(recorded, key)]
    finding = replace(finding, **{key: getattr(recorded, key) for key in (*_LASTING, *edited)})
    if finding != recorded:
        with contextlib.suppress(StoreError):  # a corpus may be read-only, and the record holds all of this
            if read_bytes(result.case) == to_text(result.program).encode():  # else a person has saved it
                write_whole(result.case, to_text(replace(result.program, finding=finding)))


def note_facts(results: Results, signature: str, **facts: str) -> None:
    """For what a replay learns of a cause without showing its failure, such as the release that fixes it."""
    record = results.finding_record(signature)
    if record.cause:
        results.observations.add_changes(signature, {"cause": record.stored["cause"] | facts})
