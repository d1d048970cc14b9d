"""The user's checkout: what a night may take from it, and the little that it writes there."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from fuzz.case.model import CaseError
from fuzz.case.reading import read_case
from fuzz.store.decisions import Decision
from fuzz.store.files import StoreError, is_inside, read_bytes, read_json, write_whole
from fuzz.store.git import Tree, Version
from fuzz.store.layout import Layout, is_in
from fuzz.store.observations import Observations, signature_of
from fuzz.store.ownership import RECORD_TESTS
from fuzz.store.report_files import REPORTS, write_report
from fuzz.store.results import Results
from fuzz.store.schema import DECISIONS, DETAILS, PENDING, RUNS
from fuzz.store.shards import NOTE


@dataclass(frozen=True)
class Memory:
    """The checkout as the last night left it. Losing it loses no work: it only tells deletions and second edits."""

    commit: str = ""  # that night's
    files: dict[str, str] = field(default_factory=dict)  # each path's blob
    delivered: list[str] = field(default_factory=list)  # the folders that it brought up to date
    edits: list[Decision] = field(default_factory=list)  # in findings.csv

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

    def __init__(self, layout: Layout, published: Collection[Version]) -> None:
        """`published` are the versions of files that the branch has had. Here such a file is stale, and no change."""
        self._layout, self._git, self.folders = layout, layout.git, layout.under(layout.git.root)
        self.head = self._git.commit_of("HEAD")
        self.committed = self._git.tree(self.head, layout.paths)
        self.malformed: list[str] = []  # files in the corpus that are no valid case; they stay here, to be fixed
        self.private: list[str] = []  # cases that may hold a user's data
        self.offered: Tree = {}
        self._on_branch = {path for path, _ in published}
        found = self._git.hashed(self._candidates(), "-w")
        self._stale = {path: blob for path, blob in found.items() if (path, blob.id) in published}
        changed = {path: blob for path, blob in found.items() if path not in self._stale}
        shared = self._offer_cases(changed) | self._described_on_branch()
        self._offer_records(changed, shared)
        #: Signatures that are described only here, and whose cases are not offered. Their details quote those cases.
        self.withheld = set(Observations(self.folders.results).files().values()) - shared

    def deleted(self, at_fork: Tree, memory: Memory) -> list[str]:
        """Cases that were here. An untracked one counts only if its night's summary is left; else `git clean` ran."""
        layout, root = self._layout, self._git.root
        expected = {*self.committed, *at_fork}
        if (root / layout.summary).is_file():
            expected |= {path for path in memory.files if is_in(path, *memory.delivered)}
        present = [folder for folder in layout.paths if (root / folder).is_dir()]
        cases = (path for path in expected if layout.is_case(path) or layout.record_kind(path) == PENDING)
        return sorted(path for path in cases if is_in(path, *present) and self._is_free(path))

    def untracked(self) -> list[str]:
        """The folders of which git tracks no file here, but for hidden ones and reports."""
        tracked = [path for path in self.committed if not Path(path).name.startswith((".", NOTE, *REPORTS))]
        return [folder for folder in self._layout.paths if not any(is_in(path, folder) for path in tracked)]

    def deliver(self, source: Path, folders: Sequence[str]) -> dict[str, str]:
        """Makes these folders as they are under `source`, but for files that were not offered or have changed since.

        Gives the blob of each file that the night has seen or left here.
        """
        layout, seen = self._layout, self._stale | self.offered
        wanted = {path: file for path, file in layout.files(source).items() if self._is_delivered(path, folders)}
        present = {
            path: file for path, file in layout.files(self._git.root).items() if self._is_delivered(path, folders)
        }
        now = self._git.hashed({path: file for path, file in present.items() if path in seen})
        left, blobs = {path: blob.id for path, blob in seen.items()}, self._git.hashed(wanted, "--no-filters")
        # Records come first and deletions last, so that a night which is killed here loses nothing.
        for path in sorted(wanted.keys() | now.keys(), key=lambda path: (path not in wanted, path == layout.sheet)):
            if not (now.get(path) == seen[path] if path in seen else self._is_free(path)):
                continue
            if path not in wanted:
                (self._git.root / path).unlink()
                del left[path]
            elif left.get(path) != blobs[path].id:
                write_whole(self._git.root / path, read_bytes(wanted[path]))
                left[path] = blobs[path].id
        if layout.results in folders:
            Results(self.folders.results).update()
        return left

    def deliver_reports(self, results: Path, even_tracked: bool) -> None:
        for name in REPORTS:
            if (results / name).exists() and (even_tracked or f"{self._layout.results}/{name}" not in self.committed):
                write_report(self.folders.results / name, (results / name).read_bytes())

    def _is_delivered(self, path: str, folders: Sequence[str]) -> bool:
        """The tables other than the sheet are built again here, which keeps any column that people added."""
        is_report = path.removeprefix(f"{self._layout.results}/") in (*REPORTS, NOTE)
        return (
            is_in(path, *folders) and not is_report and (path == self._layout.sheet or not self._layout.is_table(path))
        )

    def _candidates(self) -> dict[str, Path]:
        """As in git, a rule to ignore does not hold for a path that was committed before."""
        layout, files = self._layout, self._layout.files(self._git.root)
        new = [path for path in files.keys() - self._on_branch if self._may_be_ours(path)]
        ignored = self._git.ignored([*new, layout.sheet])
        if layout.sheet in ignored:  # the results are kept off main, not off the branch
            ignored = {
                path
                for path in ignored
                if not layout.is_table(path) and layout.record_kind(path) not in (DECISIONS, RUNS)
            }
        wanted = self._on_branch.union(new) - ignored
        return {path: file for path, file in files.items() if path in wanted}

    def _may_be_ours(self, path: str) -> bool:
        return self._layout.is_case(path) or self._layout.is_table(path) or bool(self._layout.record_kind(path))

    def _offer_cases(self, changed: Tree) -> set[str]:
        """Gives their signatures."""
        signatures = set()
        for path in filter(self._layout.is_case, changed):
            try:
                case = read_case(self._git.root / path)
            except CaseError:
                self.malformed.append(path)
                continue
            if case.may_hold_user_data:
                self.private.append(path)
            else:
                self.offered[path] = changed[path]
                signatures.add((case.finding and case.finding.signature) or "")
        return signatures

    def _described_on_branch(self) -> set[str]:
        return {signature_of(Path(path)) for path in self._on_branch if self._layout.record_kind(path) == DETAILS}

    def _offer_records(self, changed: Tree, shared: Collection[str]) -> None:
        for path, blob in changed.items():
            kind = self._layout.record_kind(path)
            if kind == DETAILS and signature_of(Path(path)) not in shared:
                continue
            if self._layout.is_table(path) or (kind and RECORD_TESTS[kind](self._git.root / path)):
                self.offered[path] = blob

    def _is_free(self, path: str) -> bool:
        """Whether nothing is there, and no link is on the way to it."""
        return not os.path.lexists(self._git.root / path) and is_inside(self._git.root / path, self._git.root)
