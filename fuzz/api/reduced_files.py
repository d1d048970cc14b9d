"""The files that `fuzz reduce` writes. Each carries a checksum, and is replaced only while that still matches."""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from fuzz.case.document import to_text
from fuzz.case.model import Case
from fuzz.diagnose.fixes import is_as_written, is_short, marked
from fuzz.diagnose.records import Cause, StatusLine
from fuzz.store.files import file_for, locked, write_whole

_SCRIPT_MARK = "# Written by fuzz reduce, which replaces it only while it is unedited: "
_PRIVATE_SCRIPT = "# These lines were made for a case with your model's own numbers, and may hold some of them.\n"
_FINDING = '\n  "finding": {\n'  # the one part of a case in which every release ignores unknown keys
_CHECKSUM = re.compile(r'^    "checksum": "\w+",\n', re.MULTILINE)


class ReducedFiles:
    """One run's cases and workarounds. Without a folder, nothing is written."""

    def __init__(self, folder: Path | None, tell: Callable[[StatusLine], None]) -> None:
        self._folder, self._tell = folder, tell
        self._cases: dict[str, tuple[Case, Path]] = {}  # by signature
        self._written: dict[Path, str] = {}

    def write(self, cause: Cause) -> Cause:
        """The cause, with the files that hold its case and its workaround.

        Attempts that give one signature share the first one's case. Their workarounds may differ, and each gets a file.
        """
        signature, program = cause.result.signature, cause.result.program
        if self._folder is None or signature is None:
            return cause
        path = file_for(self._folder, signature)
        if not is_short(cause.workaround):
            warning = _PRIVATE_SCRIPT if program.may_hold_user_data else ""
            script = marked(f"{warning}{cause.workaround}\n", _SCRIPT_MARK)
            cause = replace(cause, workaround_file=self._store(path.with_suffix(".py"), script, _is_our_script))
        if not program.outputs:
            return cause
        if signature not in self._cases:
            self._cases[signature] = program, self._store(path, _with_checksum(to_text(program)), _is_our_case)
        program, path = self._cases[signature]
        return replace(cause, result=replace(cause.result, program=program, case=path))

    def _store(self, wanted: Path, text: str, is_ours: Callable[[str], bool]) -> Path:
        names = numbered(wanted)
        with locked(wanted.parent):
            path = next(name for name in names if self._written.get(name, text) == text and may_replace(name, is_ours))
            write_whole(path, text)
        if path not in self._written and path != wanted and wanted not in self._written:
            self._tell(
                StatusLine(f"{wanted} may hold your changes, so it is kept, and {path} is written", lasting=True)
            )
        self._written[path] = text
        return path


def numbered(path: Path) -> Iterator[Path]:
    """`name.py`, then `name.2.py`, `name.3.py` and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_suffix(f".{number}{path.suffix}")


def may_replace(path: Path, is_ours: Callable[[str], bool]) -> bool:
    """Whether nothing is there, or a file whose text `is_ours`. We write no links, so a link is always the user's."""
    if path.is_symlink():
        return False
    try:
        return not path.exists() or (path.is_file() and is_ours(path.read_bytes().decode(errors="replace")))
    except OSError:
        return False


def _with_checksum(text: str) -> str:
    checksum = hashlib.sha256(text.encode()).hexdigest()[:12]
    return text.replace(_FINDING, f'{_FINDING}    "checksum": "{checksum}",\n', 1)


def _is_our_case(text: str) -> bool:
    bare, count = _CHECKSUM.subn("", text, count=1)
    return count == 1 and text == _with_checksum(bare)


def _is_our_script(text: str) -> bool:
    return is_as_written(text, _SCRIPT_MARK)
