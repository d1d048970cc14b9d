"""Lists the case files in a folder that the user has named."""

import stat
from collections.abc import Iterator
from pathlib import Path

from fuzz.case.model import CaseError


def cases_under(folder: Path) -> list[Path | CaseError]:
    """Each `*.json` that is not hidden, in order, and an error for each path that may hold cases and cannot be read.

    Links are followed, and a folder that several of them lead to is listed once.
    """
    return list(_walk(folder, set()))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path | CaseError]:
    visited.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        yield CaseError(f"{folder}: {error.strerror}")
        return
    for path in paths:
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        except OSError as error:  # such as a broken link, which may have led to a folder
            yield CaseError(f"{path}: {error.strerror}")
            continue
        if is_folder and path.resolve() not in visited:
            yield from _walk(path, visited)
        elif not is_folder and path.suffix.lower() == ".json":
            yield path
