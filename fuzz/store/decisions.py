"""What people decided, as records in `results/decisions/`.

A file is written once and never changed, so copies of the folder join by union, and a stale copy undoes nothing.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import msgspec

from fuzz.store.files import StoreError, content_hash, plain_files, read_bytes, write_whole
from fuzz.store.schema import DECISIONS

_OUR_NAME = re.compile(r"\d{4}-\d\d-\d\d-[0-9a-f]{12}\.jsonl")


class DecisionKind(StrEnum):
    SET = "set"
    JOIN = "join"
    SPLIT = "split"


@dataclass(frozen=True)
class Decision:
    id: str  # starts with `mark(column, value)`
    time: str
    kind: DecisionKind
    signatures: tuple[str, ...]  # those that the cause had
    column: str = ""
    value: str = ""
    replaces: tuple[str, ...] = ()  # the ids of the decisions that its author had seen, and overrides

    def overlaps(self, other: "Decision") -> bool:
        return self.column == other.column and not set(self.signatures).isdisjoint(other.signatures)


def column_mark(column: str) -> str:
    """With a letter in front, so that no spreadsheet takes it for a number."""
    return f"d{_digest(column)[:4]}"


def mark(column: str, value: str) -> str:
    """The start of a decision's id. With it a cell can be compared with a decision that is missing."""
    return column_mark(column) + _digest(value)[:6]


def decision_id(column: str, value: str, *occasion: object) -> str:
    return mark(column, value) + _digest(repr(occasion))[:8]


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def by_id(records: Iterable[Decision]) -> dict[str, Decision]:
    """Oldest first. An edit that two machines took up counts from the earlier time."""
    found: dict[str, Decision] = {}
    for record in sorted(records, key=lambda record: (record.time, record.id)):
        found.setdefault(record.id, record)
    return found


def read_decisions(results: Path, skip: Collection[Path] = ()) -> dict[str, Decision]:
    paths = (path for path in plain_files(results / DECISIONS, ".jsonl") if path not in skip)
    return by_id(record for path in paths for record in _records_in(path))


def is_decisions(path: Path) -> bool:
    return path.suffix == ".jsonl" and bool(_records_in(path))


def _records_in(path: Path) -> list[Decision]:
    """A file of ours must be readable. Any other that holds no records is someone else's."""
    try:
        lines = filter(bytes.strip, read_bytes(path).splitlines())
        return [msgspec.convert(json.loads(line), Decision) for line in lines]
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        if not _OUR_NAME.fullmatch(path.name):
            return []
        raise StoreError(f"cannot read the decisions in {path}: {error}; restore it from git") from None


def write_decisions(results: Path, records: Iterable[Decision], is_copy: bool = False) -> None:
    """A copy gets another name. Under the same one, an untracked original would be in the way of `git pull`."""
    if ordered := list(by_id(records).values()):
        text = "".join(json.dumps(asdict(record)) + "\n" for record in ordered)
        digest = content_hash(f"copy of {text}".encode() if is_copy else text.encode())
        write_whole(results / DECISIONS / f"{ordered[-1].time[:10]}-{digest}.jsonl", text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
