"""A machine's output: a corpus and results, with a note of how its night began and ended."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec

from fuzz.store.files import StoreError, files_below, read_json, write_whole
from fuzz.store.leftovers import kept_files
from fuzz.store.schema import PENDING

NOTE = "shard.json"
_PARTS = ("corpus", "results")


@dataclass(frozen=True)
class Note:
    problems: list[str] = field(default_factory=list)  # with the harness
    ended: bool = True
    pending: list[str] = field(default_factory=list)  # the failures that were waiting when it began
    inherited: list[str] = field(default_factory=list)  # the files from the branch, as `corpus/...` and `results/...`


@dataclass(frozen=True)
class Shard:
    corpus: Path
    results: Path

    @staticmethod
    def at(folder: Path) -> "Shard":
        return Shard(folder / "corpus", folder / "results")

    @property
    def name(self) -> str:
        return self.results.resolve().parent.name

    def note(self) -> Note:
        path = self.results / NOTE
        try:
            return msgspec.convert(read_json(path), Note) if path.exists() else Note()
        except msgspec.ValidationError as error:
            raise StoreError(f"cannot read {path}: {error}; delete it") from None

    @property
    def has_note(self) -> bool:
        return (self.results / NOTE).exists()

    def begin(self, inherited: Iterable[str] = ()) -> None:
        self._write(Note(ended=False, pending=self._pending(), inherited=sorted(inherited)))

    def end(self, problems: Iterable[str]) -> None:
        self._write(replace(self.note(), problems=list(problems), ended=True))

    def files(self) -> dict[str, Path]:
        """Every plain file that is not hidden, by a name that does not depend on where the folders are."""
        folders = dict(zip(_PARTS, (self.corpus, self.results), strict=True))
        return {f"{part}/{name}": path for part in folders for name, path in files_below(folders[part]).items()}

    def inherited(self) -> set[Path]:
        """The files that it took from the branch, which are not its own work."""
        folders = dict(zip(_PARTS, (self.corpus, self.results), strict=True))
        names = (name.partition("/") for name in self.note().inherited)
        return {folders[part] / name for part, _, name in names if part in folders}

    def finished(self) -> set[str]:
        """The names of the files in `pending/` that it began with and has dealt with."""
        return set(self.note().pending).difference(self._pending())

    def _pending(self) -> list[str]:
        return [path.name for path in kept_files(self.results, PENDING)]

    def _write(self, note: Note) -> None:
        write_whole(self.results / NOTE, json.dumps(asdict(note), indent=1) + "\n")


def is_note(path: Path) -> bool:
    try:
        return {"problems", "ended"} <= read_json(path).keys()
    except StoreError:
        return False


def shards_in(folders: Sequence[Path]) -> list[Shard]:
    """Each folder is a shard, a folder of shards, or one half of a shard.

    GitHub unpacks several artifacts into a folder each, but a single one flat.
    """
    found: list[Path] = []
    for folder in folders:
        inside = sorted(filter(_is_shard, _folders_in(folder)))
        if _is_shard(folder):
            found.append(folder)
        elif inside or (folder.name in _PARTS and folder.is_dir()):
            found += inside or [folder.parent]
        else:
            raise StoreError(f"{folder} holds neither corpus/ nor results/")
    named = {folder.absolute() for folder in folders}
    for path in (path for folder in found for path in (folder, *(folder / part for part in _PARTS))):
        if path.is_symlink() and path.absolute() not in named:
            raise StoreError(f"{path} is a link; to merge what it leads to, name that folder")
    return [Shard.at(folder) for folder in dict.fromkeys(found)]


def _folders_in(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise StoreError(f"cannot read {folder}: {error.strerror}") from None


def _is_shard(folder: Path) -> bool:
    return any((folder / part).is_dir() for part in _PARTS)
