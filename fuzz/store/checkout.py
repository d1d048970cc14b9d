"""The user's checkout: what a night reads from it, and the little that it writes there."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from fuzz.case.model import CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import StoreError, locked, read_json, write_whole
from fuzz.store.git import Tree, Version
from fuzz.store.layout import REPORTS, SUMMARY, Layout
from fuzz.store.records import Record
from fuzz.store.sides import Side, carried


@dataclass(frozen=True)
class Memory:
    """The checkout as the last night left it. To lose this loses no work: it only tells deletions and repeats."""

    commit: str = ""  # that night's
    files: dict[str, str] = field(default_factory=dict)
    delivered: list[str] = field(default_factory=list)  # the folders that it brought up to date
    edits: list[Record] = field(default_factory=list)  # in findings.csv

    @staticmethod
    def of(layout: Layout) -> "Memory":
        try:
            return msgspec.convert(read_json(layout.state / "checkout.json"), Memory)
        except (StoreError, msgspec.ValidationError):
            return Memory()

    def save(self, layout: Layout) -> None:
        write_whole(layout.state / "checkout.json", json.dumps(asdict(self)))


class Checkout:
    """As it is at one moment."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._git, self.folders = layout, layout.git, layout.under(layout.git.root)
        self.head = self._git.commit_of("HEAD")
        self.committed = self._git.tree(self.head, layout.paths)
        self.files = self._git.hashed(layout.files(self.folders), "-w")
        self.unreadable: dict[str, str] = {}

    def leave_out_unreadable(self, known: Collection[Version]) -> None:
        """A malformed case stays here, to be mended. What the branch has is judged there."""
        for path, blob in self.files.items():
            if (
                (path, blob.id) not in known
                and path.startswith(f"{self._layout.corpus}/")
                and path.lower().endswith(".json")
            ):
                try:
                    if not path.startswith(f"{self._layout.results}/"):
                        read_case(self._git.root / path)
                except CaseError as error:
                    self.unreadable[path] = str(error).replace(f"{self._git.root}/", "")

    def side(self, memory: Memory) -> Side:
        """An untracked file is deleted only if its night's summary is still here; else `git clean` took both."""
        root, summary = self._git.root, f"{self._layout.results}/{SUMMARY}"
        expected = list(self.committed)
        if memory.delivered and (root / summary).is_file():
            expected += [path for path in memory.files if _is_in(path, memory.delivered)]
        present = [each for each in self._layout.paths if (root / each).is_dir()]
        removed = [path for path in expected if path not in self.files and _is_in(path, present)]
        files = {path: blob for path, blob in self.files.items() if path not in self.unreadable}
        unreadable = {path: self.committed[path] for path in self.unreadable if path in self.committed}
        stays = {path: blob for path, blob in unreadable.items() if blob.id != self.files[path].id}
        return Side("the checkout", self.head, files | stays, removed, set(memory.files.items()))

    def untracked(self) -> list[str]:
        """The folders of which git tracks no file here."""
        return [
            each
            for each in self._layout.paths
            if not any(_is_in(path, [each]) for path in carried(self._layout, self.committed))
        ]

    def deliver(self, source: Path, tree: Tree, folders: Sequence[str]) -> dict[str, str]:
        """Makes these folders as they are in `source`, but for files changed meanwhile. Gives what was seen or left."""
        left = {path: blob.id for path, blob in self.files.items() if path not in self.unreadable}
        if not folders:
            return left
        with locked(self.folders.results):
            now, tree = self._git.hashed(self._layout.files(self.folders)), carried(self._layout, tree)
            for path in sorted(tree.keys() | self.files.keys(), key=lambda path: (path.endswith(".csv"), path)):
                if not _is_in(path, folders) or path in self.unreadable or now.get(path) != self.files.get(path):
                    continue
                if path not in tree:
                    (self._git.root / path).unlink()
                    del left[path]
                elif tree[path].is_file and left.get(path) != tree[path].id:
                    write_whole(self._git.root / path, (source / path).read_bytes())
                    left[path] = tree[path].id
        return left

    def deliver_reports(self, results: Path, even_tracked: bool) -> None:
        for name in REPORTS:
            if (results / name).exists() and (even_tracked or f"{self._layout.results}/{name}" not in self.committed):
                write_whole(self.folders.results / name, (results / name).read_bytes())


def _is_in(path: str, folders: Sequence[str]) -> bool:
    return any(path.startswith(f"{folder}/") for folder in folders)
