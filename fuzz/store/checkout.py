"""The user's checkout: what a night reads from it, and the little that it writes there."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from fuzz.case.model import CaseError
from fuzz.case.reading import read_case
from fuzz.store.files import StoreError, is_inside, locked, plain_files, read_json, write_whole
from fuzz.store.git import Tree, Version
from fuzz.store.layout import Layout, Role
from fuzz.store.ownership import RECORD_TESTS
from fuzz.store.records import Record
from fuzz.store.report_files import REPORTS, SUMMARY, write_report
from fuzz.store.schema import TABLES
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
    """As it is at one moment. It offers valid cases and our own records: never a link, an ignored file or any other."""

    def __init__(self, layout: Layout, known: Collection[Version]) -> None:
        """`known` are the versions of files that the branch has had, and so are public already."""
        self._layout, self._git, self.folders = layout, layout.git, layout.under(layout.git.root)
        self.head = self._git.commit_of("HEAD")
        self.committed = self._git.tree(self.head, layout.paths)
        self.malformed: Tree = {}  # files in the corpus that are no valid case; they stay here, to be mended
        self.private: list[str] = []  # cases that may hold a user's data
        self.withheld: set[str] = set()  # signatures that are described here, and whose cases are not offered
        self._on_branch = {path for path, _ in known}
        found = self._git.hashed(self._candidates(), "-w")
        self.files = {path: blob for path, blob in found.items() if (path, blob.id) in known}
        changed = {path: blob for path, blob in found.items() if path not in self.files}
        signatures = self._offer_cases({path: blob for path, blob in changed.items() if self._is_case(path)})
        self._offer_records({path: blob for path, blob in changed.items() if self._is_record(path)}, signatures)

    def _candidates(self) -> dict[str, Path]:
        """As in git, a rule to ignore does not hold for a path that was committed before."""
        files = self._layout.files(self.folders)
        new = [path for path in files if path not in self._on_branch and (self._is_case(path) or self._is_record(path))]
        ignored = self._git.ignored(new)
        if self._git.ignored([f"{self._layout.results}/findings.csv"]):  # it is kept off main, not off the branch
            ignored = {path for path in ignored if not (self._is_table(path) or self._is_decisions(path))}
        offered = self._on_branch.union(new) - ignored
        return {path: file for path, file in files.items() if path in offered}

    def _offer_cases(self, changed: Tree) -> set[str]:
        """Gives their signatures."""
        signatures = set()
        for path, blob in changed.items():
            try:
                case = read_case(self._git.root / path)
            except CaseError:
                self.malformed[path] = blob
                continue
            if case.may_hold_user_data:
                self.private.append(path)
            else:
                self.files[path] = blob
                signatures.add((case.finding and case.finding.signature) or "")
        return signatures

    def _offer_records(self, changed: Tree, signatures: Collection[str]) -> None:
        """A finding's details quote its case, so they go only where that goes."""
        for path, blob in changed.items():
            file = self._git.root / path
            if not (self._is_table(path) or RECORD_TESTS[file.parent.name](file)):
                continue
            if self._layout.role(path) != Role.DETAILS or file.stem in signatures or path in self._on_branch:
                self.files[path] = blob
        for file in plain_files(self.folders.results / "details", ".json"):
            if file.relative_to(self._git.root).as_posix() not in self.files and file.stem not in signatures:
                self.withheld.add(file.stem)

    def _is_case(self, path: str) -> bool:
        """By its name."""
        in_results = _is_in(path, [self._layout.results]) and not _is_in(self._layout.corpus, [self._layout.results])
        return _is_in(path, [self._layout.corpus]) and not in_results and path.lower().endswith(".json")

    def _is_record(self, path: str) -> bool:
        """By its name."""
        folder = path.rpartition("/")[0].removeprefix(f"{self._layout.results}/")
        in_folder = _is_in(path, [self._layout.results]) and folder in RECORD_TESTS
        return self._is_table(path) or (in_folder and path.endswith((".json", ".jsonl")))

    def _is_table(self, path: str) -> bool:
        return path in (f"{self._layout.results}/{name}.csv" for name in TABLES)

    def _is_decisions(self, path: str) -> bool:
        return self._layout.role(path) == Role.DECISIONS

    def side(self, memory: Memory) -> Side:
        """An untracked file is deleted only if its night's summary is still here; else `git clean` took both."""
        root, summary = self._git.root, f"{self._layout.results}/{SUMMARY}"
        expected = list(self.committed)
        if memory.delivered and (root / summary).is_file():
            expected += [path for path in memory.files if _is_in(path, memory.delivered)]
        present = [each for each in self._layout.paths if (root / each).is_dir()]
        ours = [path for path in expected if _is_in(path, present) and (self._is_case(path) or self._is_record(path))]
        removed = [path for path in ours if path not in self.files and self._is_free(path)]
        return Side("the checkout", self.head, self.files, removed, set(memory.files.items()))

    def _is_free(self, path: str) -> bool:
        """Whether nothing is there, and no link is on the way to it."""
        return not os.path.lexists(self._git.root / path) and is_inside(self._git.root / path, self._git.root)

    def untracked(self) -> list[str]:
        """The folders of which git tracks no file here."""
        return [
            each
            for each in self._layout.paths
            if not any(_is_in(path, [each]) for path in carried(self._layout, self.committed))
        ]

    def deliver(self, source: Path, tree: Tree, folders: Sequence[str]) -> dict[str, str]:
        """Makes these folders as they are in `source`, but for files changed meanwhile. Gives what was seen or left."""
        left = {path: blob.id for path, blob in self.files.items()}
        if not folders:
            return left
        with locked(self.folders.results):
            present = {path: file for path, file in self._layout.files(self.folders).items() if path in self.files}
            now, tree = self._git.hashed(present), carried(self._layout, tree)
            for path in sorted(tree.keys() | self.files.keys(), key=lambda path: (path.endswith(".csv"), path)):
                as_seen = now.get(path) == self.files[path] if path in self.files else self._is_free(path)
                if not _is_in(path, folders) or not as_seen:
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
                write_report(self.folders.results / name, (results / name).read_bytes())


def _is_in(path: str, folders: Sequence[str]) -> bool:
    return any(path.startswith(f"{folder}/") for folder in folders)
