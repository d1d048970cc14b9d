"""A folder of reduced cases. It may come from someone else, so no link in it is followed."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fuzz.case.document import to_text
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import content_hash, file_for, is_inside, write_whole

IS_PRIVATE = "is left out: it may hold a model's own weights or inputs"


@dataclass(frozen=True)
class Entry:
    path: Path
    case: Case

    @property
    def backend(self) -> str:
        return self.case.finding.backend_name if self.case.finding else ""


class Corpus:
    """A case is known by the signature inside it, so people may rename its file. Of several, the smallest is read."""

    def __init__(self, folder: Path, skip: Collection[Path] = ()) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}
        self.unreadable: dict[Path, CaseError] = {}
        self.left_out: list[str] = []  # why each link, and each case that may hold a user's data, is not an entry
        self.private: set[str] = set()  # the signatures of the cases that may hold a user's data
        self._has_cases, self._other_files = False, list[Path]()
        for path in self._files():
            if path.suffix.lower() != ".json":
                self._other_files.append(path)
            elif path not in skip:
                self._read(path)

    def is_someone_elses(self, results: Path) -> bool:
        """Whether it holds files other than a README and the results, and no case."""
        others = (path for path in [*self._other_files, *self.unreadable] if path.stem.upper() != "README")
        return not self._has_cases and any(not path.is_relative_to(results) for path in others)

    def add(self, case: Case, name: str = "") -> Entry:
        """Finding a signature again changes no file.

        Unless a free name is given, the file is named by the signature and a hash of its content, so that two machines
        which find one signature never write different files under one name.
        """
        assert case.finding is not None and case.finding.signature is not None
        return self.entries.get(case.finding.signature) or self._write(case, name)

    def add_if_smaller(self, case: Case, name: str) -> Entry:
        """The larger case stays beside it, since a person may have edited that."""
        entry = self.add(case, name)
        return self._write(case, name) if _size(case) < _size(entry.case) else entry

    def _write(self, case: Case, name: str) -> Entry:
        assert case.finding is not None and case.finding.signature is not None
        data = to_text(case).encode(errors="backslashreplace")
        path = self.folder / name
        if not name or os.path.lexists(path):
            path = file_for(self.folder, f"{case.finding.signature}.{content_hash(data)}")
        if not os.path.lexists(path):
            write_whole(path, data)
        self.entries[case.finding.signature] = Entry(path, case)
        return Entry(path, case)

    def _read(self, path: Path) -> None:
        try:
            case = read_case(path)
        except CaseError as error:
            self.unreadable[path] = error
            return
        self._has_cases = True
        signature = (case.finding and case.finding.signature) or ""
        if case.may_hold_user_data:
            self.private.add(signature)
            self.left_out.append(f"{path} {IS_PRIVATE}")
        elif signature:
            known = self.entries.get(signature)
            if known is None or _size(case) < _size(known.case):
                self.entries[signature] = Entry(path, case)

    def _files(self) -> list[Path]:
        def note_unreadable(error: OSError) -> None:
            self.unreadable[Path(error.filename)] = CaseError(f"{error.filename}: {error.strerror}")

        found = []
        for parent, folders, files in os.walk(self.folder, onerror=note_unreadable) if self.folder.is_dir() else ():
            folders[:] = [name for name in folders if not name.startswith(".")]
            for path in (Path(parent, name) for name in [*folders, *files] if not name.startswith(".")):
                if path.is_symlink():
                    self.left_out.append(f"{path} is left out: it is a link")
                elif path.is_file():
                    found.append(path)
        return sorted(found, key=lambda path: path.parts)


def case_file(corpus: Path, name: str) -> Path | None:
    """The file that a row of the results names, if it is in the corpus. The row may be a stranger's."""
    path = corpus / name
    return path if is_inside(path, corpus) and path.is_file() else None


def _size(case: Case) -> tuple[int, int]:
    return len(case.steps), sum(tensor.size for tensor in case.tensors.values())
