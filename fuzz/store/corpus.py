"""A folder of reduced cases, one for each signature."""

from dataclasses import dataclass
from pathlib import Path

from fuzz.case.document import to_text
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import file_for, locked, write_whole


@dataclass(frozen=True)
class Entry:
    path: Path
    case: Case

    @property
    def backend(self) -> str:
        return self.case.finding.backend_name if self.case.finding else ""


class Corpus:
    """A case is known by the signature inside it, so people may rename its file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}
        self.unreadable: list[CaseError] = []
        for path in case_files(folder) if folder.is_dir() else []:
            try:
                case = read_case(path)
            except CaseError as error:
                self.unreadable.append(error)
                continue
            if case.finding and case.finding.signature:
                self.entries.setdefault(case.finding.signature, Entry(path, case))

    def add(self, case: Case, name: str = "") -> Entry:
        """Finding a cause again changes no file. It is named by the signature, unless a free name is given."""
        assert case.finding is not None and case.finding.signature is not None
        signature = case.finding.signature
        if signature not in self.entries:
            path = file_for(self.folder, signature)
            if name and not (self.folder / name).exists():
                path = self.folder / name
            with locked(self.folder):
                if not path.exists():
                    write_whole(path, to_text(case))
            self.entries[signature] = Entry(path, case)
        return self.entries[signature]

    def keep_smaller(self, case: Case, name: str) -> Entry:
        entry = self.add(case, name)
        if _size(case) < _size(entry.case):
            assert case.finding is not None and case.finding.signature is not None
            with locked(self.folder):
                write_whole(entry.path, to_text(case))
            entry = self.entries[case.finding.signature] = Entry(entry.path, case)
        return entry


def case_files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() == ".json" and not path.is_dir())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.parts[len(folder.parts) :]))


def _size(case: Case) -> tuple[int, int]:
    return len(case.steps), sum(tensor.size for tensor in case.tensors.values())
