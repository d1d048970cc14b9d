"""What a campaign keeps beside its tables: unfinished and unstable cases, and what steering has learned."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fuzz.case.document import to_line, to_text
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import StoreError, file_for, locked, plain_files, read_json, write_whole

PENDING = "pending"  # failures whose reduction has not finished; the next run takes them up
UNSTABLE = "unstable"  # failures that a fresh worker did not repeat
_KEPT_NAME = re.compile(r"[0-9a-f]{16}\.json")


def keep_case(results: Path, kind: str, case: Case) -> Path:
    path = results / kind / f"{hashlib.sha256(to_line(case).encode()).hexdigest()[:16]}.json"
    with locked(path.parent):
        write_whole(path, to_text(case))
    return path


def kept_files(results: Path, kind: str) -> list[Path]:
    return [path for path in plain_files(results / kind, ".json") if _KEPT_NAME.fullmatch(path.name)]


def kept_cases(results: Path, kind: str) -> Iterator[tuple[Path, Case]]:
    for path in kept_files(results, kind):
        if case := _kept_case(path):
            yield path, case


def is_kept_case(path: Path) -> bool:
    return bool(_KEPT_NAME.fullmatch(path.name) and _kept_case(path))


def _kept_case(path: Path) -> Case | None:
    try:
        case = read_case(path)
    except CaseError:  # another run has just finished it, or someone edited it
        return None
    return None if case.may_hold_user_data else case


def load_steering(results: Path, backend: str) -> dict[str, list[int]]:
    """It only saves time, so a damaged file is as good as none."""
    try:
        saved = msgspec.convert(read_json(file_for(results / "steering", backend)), dict[str, tuple[int, int]])
    except (StoreError, msgspec.ValidationError):
        return {}
    return {key: list(counts) for key, counts in saved.items()}


def is_steering(path: Path) -> bool:
    return path.suffix == ".json" and bool(load_steering(path.parent.parent, path.stem))


def save_steering(results: Path, backend: str, counts: dict[str, list[int]]) -> None:
    if counts:
        lines = ",\n".join(f"{json.dumps(key)}: {value}" for key, value in counts.items())
        with locked(results / "steering"):
            write_whole(file_for(results / "steering", backend), f"{{\n{lines}\n}}\n")
