"""The failures that are not findings, in `results/pending/` and `results/unstable/`."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from fuzz.case.document import to_line, to_text
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import plain_files, write_whole
from fuzz.store.schema import PENDING

_KEPT_NAME = re.compile(r"[0-9a-f]{16}\.json")


def keep_case(results: Path, kind: str, case: Case) -> Path:
    """A pending case is one line. Otherwise git would take its deletion and its reduced form for a rename."""
    path = results / kind / f"{hashlib.sha256(to_line(case).encode()).hexdigest()[:16]}.json"
    write_whole(path, to_line(case) + "\n" if kind == PENDING else to_text(case))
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
