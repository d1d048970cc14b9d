"""Where a night works, apart from the user's checkout, and how its work reaches the branch."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import filelock

from fuzz.store.branch import Branch
from fuzz.store.checkout import Memory
from fuzz.store.draft import LATEST, Draft
from fuzz.store.layout import Layout
from fuzz.store.merge import Union
from fuzz.store.report_files import SUMMARY, write_report
from fuzz.store.results import Results
from fuzz.store.shards import NOTE, Shard
from fuzz.store.worktree import Worktree

_ATTEMPTS = 5  # pushes; each refusal means that somebody else's got through
_MAIN_NOT_MERGED = (  # GitHub refuses such a push from a workflow's own token
    "the main branch is not merged in, since a push with its change of .github/workflows was refused; "
    "merge it into the nightly branch by hand"
)


@dataclass(frozen=True)
class Landing:
    commit: str
    folders: Shard  # where people find the night: each is the checkout's, unless git tracks that
    problems: list[str]


class Workspace(contextlib.ExitStack):
    """Work stays in the git folder until it is committed, so the next night takes up one that was killed."""

    def __init__(self, layout: Layout, branch: str) -> None:
        super().__init__()
        self._layout, self.branch = layout, Branch(layout.git, branch)
        self.notices: list[str] = []
        self.git_messages: list[str] = []  # for the terminal only
        self._nights = layout.state / "nights" / quote(branch, safe="")
        self._own: list[Path] = []  # the folders that this night holds and will commit, oldest first
        self.branch.deepen()

    def begin(self) -> Shard:
        """Gives folders to work in. They have the work of killed nights, so that none of it is done again."""
        with _state_lock(self._layout), self._draft() as draft:
            if killed := self._killed():
                self._own += killed
                draft.take(list(map(self._layout.under, killed)))
            self._nights.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="", dir=self._nights))
            self._hold(folder)
            self._own.append(folder)
            work = self._move_folders(draft, folder)
            work.begin(draft.from_branch)
        return work

    def begin_in_checkout(self, shards: Sequence[Shard] = ()) -> Draft:
        """For a night that commits nothing: brings the checkout's own folders up to date."""
        with _state_lock(self._layout), self._draft() as draft:
            if shards:
                draft.take(shards)
            draft.checkout.deliver(draft.root, self._layout.paths)
        return draft

    def land(self, shards: Sequence[Shard], push: bool, report: Callable[[Draft], str]) -> Landing:
        """Commits the work of this night, of killed ones and of the shards.

        `report` writes the summary and the JUnit report in the draft, and gives the commit's message.
        """
        with _state_lock(self._layout):
            nights, attempt, with_main = [*self._killed(), *self._own], 0, True
            while True:
                attempt += 1
                with self._draft(with_main) as draft:
                    draft.take([*map(self._layout.under, nights), *shards])
                    commit, tips = draft.commit(report(draft)), self.branch.tips()
                    refusal = self.branch.push(commit) if push else ""
                    if refusal and attempt < _ATTEMPTS and not self.branch.fetch() and self.branch.tips() != tips:
                        continue
                    if refusal and with_main and self.branch.changes_workflows(commit):
                        self.notices.append(_MAIN_NOT_MERGED)
                        with_main = False
                        continue
                    landing = self._settle(draft, commit, refusal)
                for folder in nights:
                    (self._layout.under(folder).results / NOTE).unlink()
                    shutil.rmtree(folder)
                return landing

    def _settle(self, draft: Draft, commit: str, refusal: str) -> Landing:
        """Moves the local branch, and leaves the night where people will look for it."""
        layout, checkout, problems = self._layout, draft.checkout, []
        is_checked_out_here = self.branch.checkout() == layout.git.root
        delivered = list(layout.paths) if is_checked_out_here else checkout.untracked()
        if refusal:
            problems.append(f"{self.branch.name} was not pushed; the next night in this clone will try again")
            self.git_messages.append(f"git push: {refusal}")
            if not is_checked_out_here:  # there the summary is a tracked file, and must stay as committed
                summary = draft.folders.results / SUMMARY
                write_report(summary, summary.read_bytes() + f"\n**{problems[0]}.**\n".encode())
        if not is_checked_out_here:
            problems.append(self.branch.move(commit))
        left = checkout.deliver(draft.root, delivered)
        checkout.deliver_reports(draft.folders.results, even_tracked=is_checked_out_here)
        if is_checked_out_here:
            problems.append(self.branch.move(commit, delivered))
        Memory(commit, left, [] if is_checked_out_here else delivered, draft.edits).save(layout)
        latest = layout.state / LATEST
        shutil.rmtree(latest, ignore_errors=True)
        if len(delivered) < len(layout.paths):
            self._move_folders(draft, latest)
        corpus, results = (Path(layout.git.root if path in delivered else latest, path) for path in layout.paths)
        return Landing(commit, Shard(corpus, results), list(filter(None, problems)))

    @contextlib.contextmanager
    def _draft(self, with_main: bool = True) -> Iterator[Draft]:
        if failure := self.branch.fetch():
            self.notices.append(f"{self.branch.name} could not be fetched, so this is as last seen here")
            self.git_messages.append(f"git fetch: {failure}")
        worktree = Worktree(self._layout.git, self._layout.state / "worktree")
        try:
            yield Draft(self._layout, self.branch, worktree, with_main)
        finally:
            worktree.remove()

    def _move_folders(self, draft: Draft, root: Path) -> Shard:
        for path in sorted(self._layout.paths, key=len):  # one may be inside the other
            if (draft.root / path).exists():
                os.renames(draft.root / path, root / path)
        return self._layout.under(root)

    def _killed(self) -> list[Path]:
        """The folders of nights that did not end. Those in which no night had begun are removed."""
        found = []
        for folder in sorted(self._nights.iterdir()) if self._nights.is_dir() else ():
            if folder not in self._own and self._hold(folder):
                if self._layout.under(folder).has_note:
                    found.append(folder)
                else:
                    shutil.rmtree(folder)
        if found:
            self.notices.append("the work of an earlier night, which did not end, is included")
        return found

    def _hold(self, folder: Path) -> bool:
        """For as long as this night lives. False if another night holds it."""
        try:
            self.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
        except filelock.Timeout:
            return False
        return True


def _state_lock(layout: Layout) -> filelock.BaseFileLock:
    return filelock.FileLock(layout.state / "lock")


def last_night(results: Path, corpus: Path | None = None) -> Shard | None:
    """The last night's folders, with what `results` has gained since; None if `results` has all of that night."""
    corpus = corpus or results
    layout = Layout.find(corpus, results)
    if layout is None or not (night := layout.under(layout.state / LATEST)).results.is_dir():
        return None
    memory, head = Memory.of(layout), layout.git.commit_of("HEAD")
    if layout.results in memory.delivered or (head and layout.git.contains([head], memory.commit)):
        return None
    with _state_lock(layout):
        union, own = Union(Results(night.results)), Results(results)
        union.add_records(
            own,
            inherited={
                results / Path(path).relative_to(layout.results) for path in memory.files if layout.record_kind(path)
            },
        )
        union.add_sheet(own)
        union.finish()
    return Shard(corpus if layout.corpus in memory.delivered else Path(os.path.relpath(night.corpus)), night.results)
