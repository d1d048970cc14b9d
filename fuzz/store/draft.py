"""The branch's next state, in a folder of its own: the fetched branch, then people's changes, then shards' work."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from fuzz.findings.states import State
from fuzz.store.branch import Branch
from fuzz.store.checkout import Checkout, Memory
from fuzz.store.corpus import IS_PRIVATE, Corpus
from fuzz.store.files import StoreError
from fuzz.store.git import Tree
from fuzz.store.layout import Layout, Role
from fuzz.store.merge import Additions, Inheritance
from fuzz.store.records import Record
from fuzz.store.report_files import SUMMARY
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.sides import Blend, Side, carried

LATEST = "latest"  # in the state folder: the last night's draft


class Draft:
    def __init__(self, layout: Layout, branch: Branch, root: Path, with_main: bool = True) -> None:
        self._layout, self._git, self.root = layout, layout.git, root
        self.folders = layout.under(root)
        self.results = Results(self.folders.results)
        tips = branch.tips()
        blend = Blend.of(layout, tips[0] if tips else "")
        self.checkout = Checkout(layout, blend.known)
        main = self._readable(branch.published()) if with_main else ""
        first, *others = self._git.independent([*tips, main]) or [""]
        self._blend = blend if [first] == blend.parents else Blend.of(layout, first)
        self.base, self._base_files = first, dict(self._blend.files)
        self.notices, self.problems = self._blend.notices, list[str]()
        # These files are not public, so they are named only on the terminal.
        self.malformed = list(self.checkout.malformed)
        self.left_out = [f"{path} {IS_PRIVATE}" for path in self.checkout.private]
        tables = [each for commit in others for each in self._join(commit, branch.name if commit in tips else "")]
        memory = Memory.of(layout)
        memory = memory if memory.commit and self._git.contains(self._blend.parents, memory.commit) else Memory()
        ours = self._blend.take(self.checkout.side(memory))
        self._git.export(carried(layout, self._blend.files), root)
        self._date_sheet(root, first)
        additions = Additions(self.results)
        for commit, files in tables:
            with self._exported(files, commit) as theirs, self._tables_at(self._fork(commit)) as base:
                additions.take_tables(theirs, base)
        self.edits = self._take_checkout(additions, ours, memory)
        if (latest := layout.under(layout.state / LATEST).results).is_dir():
            additions.records += Results(latest).journal().records.values()
        self.corpus = Corpus(self.folders.corpus)
        self.problems += [str(error).replace(f"{root}/", "") for error in self.corpus.unreadable.values()]
        with self._naming(root, f"{branch.name}:"):
            self.before = self.findings = additions.write(self.corpus)
        self.runs_before = {row["run"] for row in self.results.table("runs")}

    def take(self, shards: Sequence[Shard]) -> None:
        """A machine never replaces a case, nor puts back one that people deleted while its finding still fails."""
        deleted = (key for key, row in self.before.items() if not row["case"] and row["state"] != State.FIXED)
        settled, additions = {*self.corpus.entries, *deleted}, Additions(self.results)
        for shard in shards:
            files, commit = self._layout.files(shard), shard.note().commit
            commit = commit if commit and self._git.contains(self._blend.parents, commit) else ""
            began, now = self._git.tree(commit, self._layout.paths), self._git.hashed(files, "--no-filters")
            known = {(path, blob.id) for path, blob in began.items()} if commit else self._blend.known
            stale = {path for path, blob in now.items() if (path, blob.id) in known}
            details = {path for path in began.keys() & files.keys() - stale if self._layout.role(path) == Role.DETAILS}
            refreshed = {
                path for path in details if self._base_files.get(path) == began[path] and path in self._blend.files
            }
            with self._tables_at(commit) as base:
                had = Inheritance({files[it] for it in stale | details}, base, {files[it] for it in refreshed})
                theirs = additions.take_shard(shard, self.corpus, had, settled)
            self.malformed += [] if shard.note().problems else map(str, theirs.unreadable)
            self.left_out += theirs.left_out
        self.findings = additions.write(self.corpus, shards)

    def tree(self) -> Tree:
        """Of the whole repository, with the two folders as they are now."""
        files, before = self._layout.files(self.folders), self._blend.files
        if (summary := self.folders.results / SUMMARY).exists():
            files[f"{self._layout.results}/{SUMMARY}"] = summary
        kept = {path: blob for path, blob in before.items() if not (blob.is_file and self._layout.is_carried(path))}
        now = self._git.hashed(files, "-w", "--no-filters")
        return kept | {path: blob._replace(mode=before.get(path, blob).mode) for path, blob in now.items()}

    def commit(self, tree: Tree, message: str) -> str:
        return self._git.commit(tree, self._blend.parents, message)

    def _readable(self, commit: str) -> str:
        """The newest of its ancestors that does not hold one of the checkout's malformed cases."""
        bad = {path: blob.id for path, blob in self.checkout.malformed.items()}
        while bad and (
            held := [it for it, blob in self._git.tree(commit, list(bad)).items() if bad.get(it) == blob.id]
        ):
            commit = self._git.commit_of(self._git.ask("rev-list", "-1", commit, "--", *held) + "^")
        return commit

    def _join(self, commit: str, branch: str) -> list[tuple[str, Tree]]:
        """Makes it a parent: unpushed commits of the `branch`, or else the main branch, which may wait."""
        tree, name = self._git.tree(commit), f"the local {branch}" if branch else "the main branch"
        if both := self._blend.take_rest(tree, self._git.tree(self._fork(commit))):
            conflict = f"{name} and the nightly branch both changed {', '.join(both)}; merge them by hand"
            if branch:
                raise StoreError(conflict)
            self.notices.append(conflict)
            return []
        tables = self._blend.take(Side(name, commit, carried(self._layout, tree)))
        self._blend.known |= self._git.log([commit], self._layout.paths, without=self._blend.parents).written
        self._blend.parents.append(commit)
        return [(commit, tables)] if tables else []

    def _take_checkout(self, additions: Additions, tables: Tree, memory: Memory) -> list[Record]:
        """Gives its edits. No night restamps a tracked sheet, so a cell may be edited again; the last edit counts."""
        here = Results(self.checkout.folders.results)
        edits = here.edits(here.sheet(self.results), self.results)
        if tables:
            with self._exported(tables, "") as theirs, self._tables_at(self._fork(self.checkout.head)) as base:
                if (sheet := theirs.folder / "findings.csv").exists():
                    shutil.copystat(here.folder / sheet.name, sheet)
                additions.take_tables(theirs, base, memory.edits)
            additions.withhold(self.checkout.withheld)
        return edits

    def _fork(self, commit: str) -> str:
        return self._git.ask("merge-base", self.base, commit) if self.base and commit else ""

    def _date_sheet(self, root: Path, commit: str) -> None:
        """An edit counts from when it was committed."""
        path = f"{self._layout.results}/findings.csv"
        if (
            commit
            and (root / path).exists()
            and (time := self._git.ask("log", "-1", "--format=%ct", commit, "--", path))
        ):
            os.utime(root / path, (int(time), int(time)))

    @contextlib.contextmanager
    def _tables_at(self, commit: str) -> Iterator[Results]:
        files = self._git.tree(commit, [self._layout.results])
        with self._exported({it: blob for it, blob in files.items() if self._layout.role(it) == Role.TABLE}, "") as at:
            yield at

    @contextlib.contextmanager
    def _exported(self, files: Tree, commit: str) -> Iterator[Results]:
        with tempfile.TemporaryDirectory() as scratch, self._naming(Path(scratch), f"{commit[:10]}:" * bool(commit)):
            self._git.export(files, Path(scratch))
            self._date_sheet(Path(scratch), commit)
            yield Results(self._layout.under(Path(scratch)).results)

    @contextlib.contextmanager
    def _naming(self, root: Path, place: str) -> Iterator[None]:
        """An error names the file that people can mend, not our copy of it."""
        try:
            yield
        except StoreError as error:
            raise StoreError(str(error).replace(f"{root}/", place)) from None
