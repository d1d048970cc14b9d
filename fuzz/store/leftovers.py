"""What a campaign keeps beside its tables: unfinished and unstable cases, and what steering has learned."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from fuzz.case.document import to_line, to_text
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import StoreError, file_for, locked, read_json, write_whole

PENDING = "pending"  # failures whose reduction has not finished; the next run takes them up
UNSTABLE = "unstable"  # failures that a fresh worker did not repeat


def keep_case(results: Path, kind: str, case: Case) -> Path:
    path = results / kind / f"{hashlib.sha256(to_line(case).encode()).hexdigest()[:16]}.json"
    with locked(path.parent):
        write_whole(path, to_text(case))
    return path


def kept_cases(results: Path, kind: str) -> Iterator[tuple[Path, Case]]:
    for path in sorted((results / kind).glob("*.json")):
        try:
            yield path, read_case(path)
        except CaseError:  # another run has just finished it, or someone edited it
            continue


def load_steering(results: Path, backend: str) -> dict[str, list[int]]:
    """It only saves time, so a damaged file is as good as none."""
    try:
        saved = read_json(file_for(results / "steering", backend))
        return {key: [int(counts[0]), int(counts[1])] for key, counts in saved.items()}
    except (StoreError, LookupError, TypeError, ValueError, OverflowError):
        return {}


def save_steering(results: Path, backend: str, counts: dict[str, list[int]]) -> None:
    if counts:
        lines = ",\n".join(f"{json.dumps(key)}: {value}" for key, value in counts.items())
        with locked(results / "steering"):
            write_whole(file_for(results / "steering", backend), f"{{\n{lines}\n}}\n")
