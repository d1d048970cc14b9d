"""The branch's next commit, in a worktree: the fetched branch, then main, then the checkout, then the shards."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from fuzz.findings.states import State
from fuzz.store.branch import Branch
from fuzz.store.checkout import Checkout, Memory
from fuzz.store.corpus import IS_PRIVATE, Corpus
from fuzz.store.decisions import Decision, read_decisions
from fuzz.store.files import StoreError, is_inside
from fuzz.store.git import Blob, Tree, Version
from fuzz.store.layout import Layout, is_in
from fuzz.store.merge import Union
from fuzz.store.report_files import JUNIT
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.worktree import OURS, THEIRS, Worktree

LATEST = "latest"  # in the state folder: the last night's two folders
_CONFLICTS = "conflicts"  # in the results: the other side of a file that two people changed


class Draft:
    def __init__(self, layout: Layout, branch: Branch, worktree: Worktree, with_main: bool = True) -> None:
        self._layout, self._git, self._worktree = layout, layout.git, worktree
        self.root, self.folders = worktree.root, layout.under(worktree.root)
        self.notices: list[str] = []
        self._forks: dict[tuple[str, str], str] = {}
        self._branch, self._tips = branch.name, (tips := branch.tips())
        first, *others = self._git.independent([*tips, branch.published() if with_main else ""]) or [""]
        worktree.create(first)
        with self._naming(self.root, f"{branch.name}:"):
            self._union = Union(self._open_results())
            with self._exported(self._git.tree(first, [layout.sheet]), first) as dated:
                self._union.add_sheet(dated)
            for commit in others:
                self._merge(commit, f"the local {branch.name}" if commit in tips else "")
        self.from_branch = list(self.folders.files())
        self.checkout = Checkout(layout, self._stale_versions())
        self.edits = self._take_checkout()
        with self._naming(self.root, f"{branch.name}:"):
            self.corpus = Corpus(self.folders.corpus)
            self.before = self.findings = self._union.finish(self.corpus)
        self.runs_before = set(self._union.results.runs())
        self.problems = [str(error).replace(f"{self.root}/", "") for error in self.corpus.unreadable.values()]
        # These files are not public, so they are named only on the terminal.
        self.malformed = list(self.checkout.malformed)
        self.left_out = [f"{path} {IS_PRIVATE}" for path in self.checkout.private]

    def take(self, shards: Sequence[Shard]) -> None:
        """A machine never replaces a case, nor puts back one that people deleted while its finding still fails."""
        deleted = (key for key, row in self.before.items() if not row["case"] and row["state"] != State.FIXED)
        settled = {*self.corpus.entries, *deleted}
        for shard in shards:
            theirs = self._union.add_shard(shard, self.corpus, settled)
            self.malformed += map(str, theirs.unreadable)
            self.left_out += theirs.left_out
        self.findings = self._union.finish(self.corpus)

    def commit(self, message: str) -> str:
        """The JUnit report is left out: it is large, and can be made again."""
        return self._worktree.commit(self._layout.paths, message, leave_out=[f"{self._layout.results}/{JUNIT}"])

    def _open_results(self) -> Results:
        for folder in self._layout.paths:
            if not is_inside(self.root / folder, self.root):
                raise StoreError(f"{self.root / folder} is a link; make it a folder")
        return Results(self.folders.results)

    def _merge(self, commit: str, local_branch: str) -> None:
        """Of unpushed nights, or else of the main branch. Main may wait, so a conflict with it stops nothing."""
        layout, worktree, name = self._layout, self._worktree, local_branch or "the main branch"
        head, conflicts = worktree.head, worktree.start_merge(commit)
        if outside := sorted(path for path in conflicts if not is_in(path, *layout.paths)):
            worktree.abort_merge()
            conflict = f"{name} and the nightly branch both changed {', '.join(outside)}; merge them by hand"
            if local_branch:
                raise StoreError(conflict)
            self.notices.append(conflict)
            return
        self._union.results = self._open_results()
        ours, theirs = self._git.tree(head, layout.paths), self._git.tree(commit, layout.paths)
        only_on_branch = self._git.versions(head, layout.paths, without=[commit])
        for path, sides in conflicts.items():
            if not layout.is_table(path):
                self._resolve(path, sides, name, only_on_branch)
        for path, blob in theirs.items():  # a squashed pull request has copies of files that were deleted since
            if path not in ours and (path, blob.id) in only_on_branch:
                self._put(path, None)
        if layout.sheet in ours:
            self._put(layout.sheet, ours[layout.sheet])
        with (
            self._exported(self._git.tree(commit, [layout.sheet]), commit) as edited,
            self._sheet_at_fork(head, commit) as base,
        ):
            self._union.add_sheet(edited, base)
        if conflicts:
            self._union.finish()  # so that no commit has conflict marks
        worktree.commit(layout.paths, f"Merge {name}\n")

    def _resolve(self, path: str, sides: Mapping[int, Blob], name: str, stale: Collection[Version]) -> None:
        """The branch's version stays, and an edit wins over a deletion."""
        ours, theirs = sides.get(OURS), sides.get(THEIRS)
        if path == self._layout.summary or (theirs and (path, theirs.id) in stale):
            self._put(path, ours)
        elif ours and theirs:
            self._put(path, ours)
            self._keep_aside(path, theirs, name)
        else:
            self._put(path, ours or theirs)
            self.notices.append(
                f"{path} was changed on one side and deleted on the other, in {name} or on the branch; it is kept"
            )

    def _stale_versions(self) -> set[Version]:
        """All that the branch has had, but for those that a commit in the checkout brought back, like a revert."""
        paths, head, theirs = self._layout.paths, self._worktree.head, self._git.commit_of("HEAD")
        published = self._git.versions(head, paths)
        if (fork := self._fork(head, theirs)) in ("", theirs):
            return published
        return published - (self._git.versions(theirs, paths, without=[head]) & self._git.versions(fork, paths))

    def _take_checkout(self) -> list[Decision]:
        """Gives the edits in its `findings.csv`."""
        layout, checkout, head = self._layout, self.checkout, self._worktree.head
        memory = Memory.of(layout)
        if not self._git.contains([head], memory.commit):
            memory = Memory()
        self._take_cases(memory)
        records = {path: blob for path, blob in checkout.offered.items() if not layout.is_case(path)}
        with self._exported(records, "") as theirs, self._sheet_at_fork(head, checkout.head) as base:
            self._union.add_records(theirs)
            if layout.sheet in records:
                saved = (self._git.root / layout.sheet).stat().st_mtime
                os.utime(theirs.folder / "findings.csv", (saved, saved))
            edits = self._union.add_sheet(theirs, base, memory.edits, checkout.withheld)
        made_since = read_decisions(layout.under(layout.state / LATEST).results)  # by `fuzz triage`
        self._union.results.add_decisions(made_since.values(), is_copy=True)
        return edits

    def _take_cases(self, memory: Memory) -> None:
        """A case is replaced or deleted only if the branch still has the version that the checkout started from."""
        layout, checkout, head = self._layout, self.checkout, self._worktree.head
        on_branch = self._git.tree(head, layout.paths)
        at_fork = self._git.tree(self._fork(head, checkout.head), layout.paths)
        started_from = {(path, blob.id) for tree in (at_fork, checkout.committed) for path, blob in tree.items()}
        started_from |= memory.files.items()
        for path in checkout.deleted(at_fork, memory):
            if path in on_branch and (path, on_branch[path].id) in started_from:
                self._put(path, None)
            elif path in on_branch:
                self.notices.append(f"{path} was deleted in the checkout and changed on the branch; it is kept")
        for path in filter(layout.is_case, checkout.offered):
            if path not in on_branch or (path, on_branch[path].id) in started_from:
                self._put(path, checkout.offered[path])
            else:
                self._keep_aside(path, checkout.offered[path], "the checkout")

    def _keep_aside(self, path: str, blob: Blob, name: str) -> None:
        aside = f"{self._layout.results}/{_CONFLICTS}/{blob.id[:8]}-{Path(path).name}"
        if not self._git.ask("rev-list", "-1", self._worktree.head, "--", aside):  # else it was reported before
            self._put(aside, blob)
            self.notices.append(f"{path} was changed both on the branch and in {name}, whose version is {aside}")

    def _put(self, path: str, blob: Blob | None) -> None:
        file = self.root / path
        if is_inside(file.parent, self.root):  # a link on the branch may lead anywhere
            file.unlink(missing_ok=True)
            self._git.export({path: blob} if blob else {}, self.root)

    def _fork(self, ours: str, theirs: str) -> str:
        if theirs and (ours, theirs) not in self._forks:
            self._forks[ours, theirs] = self._git.ask("merge-base", ours, theirs)
        return self._forks.get((ours, theirs), "")

    def _sheet_at_fork(self, ours: str, theirs: str) -> contextlib.AbstractContextManager[Results]:
        fork = self._fork(ours, theirs)
        return self._exported(self._git.tree(fork, [self._layout.sheet]), fork)

    @contextlib.contextmanager
    def _exported(self, files: Tree, commit: str) -> Iterator[Results]:
        """The files, in a scratch folder. An edit of the sheet counts from when `commit` last changed it."""
        with tempfile.TemporaryDirectory() as scratch, self._naming(Path(scratch), self._name_of(commit)):
            self._git.export(files, Path(scratch))
            if commit and (sheet := Path(scratch, self._layout.sheet)).exists():
                time = int(self._git.ask("log", "-1", "--format=%ct", commit, "--", self._layout.sheet) or 0)
                os.utime(sheet, (time, time))
            yield Results(self._layout.under(Path(scratch)).results)

    def _name_of(self, commit: str) -> str:
        if not commit:
            return ""
        return f"{self._branch}:" if commit in self._tips else f"{commit[:10]}:"

    @contextlib.contextmanager
    def _naming(self, root: Path, place: str) -> Iterator[None]:
        """An error names the file that people can fix, not our copy of it."""
        try:
            yield
        except StoreError as error:
            raise StoreError(str(error).replace(f"{root}/", place)) from None
