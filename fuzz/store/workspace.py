"""Where a night works, apart from the user's checkout, and how its work reaches the branch."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from fuzz.store.branch import Branch
from fuzz.store.checkout import Memory
from fuzz.store.draft import LATEST, Draft
from fuzz.store.files import locked
from fuzz.store.layout import Layout
from fuzz.store.merge import Additions
from fuzz.store.report_files import SUMMARY, write_report
from fuzz.store.results import Results
from fuzz.store.shards import NOTE, Shard

_ATTEMPTS = 5  # pushes; each refusal means that somebody else's got through
_MAIN_NOT_MERGED = (  # GitHub refuses such a push from a workflow's own token
    "the main branch is not merged in, since a push with its change of .github/workflows was refused; "
    "merge it into the nightly branch by hand"
)


@dataclass(frozen=True)
class Landing:
    draft: Draft
    commit: str
    folders: Shard  # where people find the night: each is the checkout's, unless git tracks that
    problems: list[str]


class Workspace(contextlib.ExitStack):
    """Work stays in the git folder until it is committed, so the next night takes up one that was killed."""

    def __init__(self, layout: Layout, branch: str) -> None:
        super().__init__()
        self._layout, self.branch, self.notices = layout, Branch(layout.git, branch), list[str]()
        self._nights = layout.state / "nights" / quote(branch, safe="")
        self._own: list[Path] = []
        self.git_messages: list[str] = []  # for the terminal only
        self.branch.deepen()

    def begin(self) -> Shard:
        """Gives folders to work in."""
        with locked(self._layout.state):
            self._own.append(self._new_folder())
            draft = self._draft(self._own[-1])
            draft.folders.begin(draft.base)
        return draft.folders

    def begin_in_checkout(self, shards: Sequence[Shard] = ()) -> Draft:
        """For a night that commits nothing: brings the checkout's own folders up to date."""
        with locked(self._layout.state), self._scratch() as root:
            draft = self._draft(root)
            if shards:
                draft.take(shards)
            draft.checkout.deliver(root, draft.tree(), self._layout.paths)
        return draft

    def land(self, shards: Sequence[Shard], push: bool, report: Callable[[Draft], str]) -> Landing:
        """Commits the work of this night, of killed ones and of the shards. `report` gives the commit's message."""
        with locked(self._layout.state):
            nights, attempt, with_main = [*self._killed(), *self._own], 0, True
            while True:
                with self._scratch() as root:
                    draft, attempt = self._draft(root, with_main), attempt + 1
                    draft.take([*map(self._layout.under, nights), *shards])
                    message, tree = report(draft), draft.tree()
                    commit, tips = draft.commit(tree, message), self.branch.tips() if push else []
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
        layout, checkout = self._layout, draft.checkout
        is_here = self.branch.checkout() == layout.git.root
        delivered = list(layout.paths) if is_here else checkout.untracked()
        unpushed = refusal and f"{self.branch.name} was not pushed; the next night in this clone will try again"
        if refusal:
            self.git_messages.append(f"git push: {refusal}")
            summary = draft.folders.results / SUMMARY
            if not is_here:  # there it is a tracked file, and must stay as committed
                write_report(summary, summary.read_bytes() + f"\n**{unpushed}.**\n".encode())
        stuck = "" if is_here else self.branch.move(commit)
        left = checkout.deliver(draft.root, layout.git.tree(commit, layout.paths), delivered)
        checkout.deliver_reports(draft.folders.results, even_tracked=is_here)
        stuck = self.branch.move(commit, delivered) if is_here else stuck
        Memory(commit, left, [] if is_here else delivered, draft.edits).save(layout)
        latest = layout.state / LATEST
        if latest.exists():
            latest.rename(Path(self.enter_context(self._scratch()), LATEST))
        if len(delivered) < len(layout.paths):
            draft.root.rename(latest)
        corpus, results = (Path(layout.git.root if each in delivered else latest, each) for each in layout.paths)
        return Landing(draft, commit, Shard(corpus, results), list(filter(None, [unpushed, stuck])))

    def _draft(self, root: Path, with_main: bool = True) -> Draft:
        if failure := self.branch.fetch():
            self.notices.append(f"{self.branch.name} could not be fetched, so this is as last seen here")
            self.git_messages.append(f"git fetch: {failure}")
        return Draft(self._layout, self.branch, root, with_main)

    def _killed(self) -> list[Path]:
        """Removes the folders in which no night had begun."""
        found = []
        for folder in sorted(self._nights.iterdir()) if self._nights.is_dir() else ():
            if folder not in self._own and self._hold(folder):
                if (self._layout.under(folder).results / NOTE).exists():
                    found.append(folder)
                else:
                    shutil.rmtree(folder)
        self.notices += ["the work of an earlier night, which did not end, is included"] * bool(found)
        return found

    def _new_folder(self) -> Path:
        self._nights.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._nights))
        self._hold(folder)
        return folder

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        folder = self._new_folder()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _hold(self, folder: Path) -> bool:
        """For as long as this night lives. False if another's does."""
        descriptor = os.open(folder, os.O_RDONLY)
        self.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def last_night(results: Path, corpus: Path | None = None) -> Shard | None:
    """The last night's folders, with what `results` has gained since; None if `results` has all of that night."""
    corpus = corpus or results
    layout = Layout.round(corpus, results)
    if layout is None or not (night := layout.under(layout.state / LATEST)).results.is_dir():
        return None
    memory = Memory.of(layout)
    if layout.results in memory.delivered or layout.git.contains(
        ["HEAD"] * bool(layout.git.commit_of("HEAD")), memory.commit
    ):
        return None
    with locked(layout.state):
        additions = Additions(Results(night.results))
        for signature, record in Results(results).details().items():
            path = results / "details" / f"{signature}.json"
            copy = night.results / "details" / path.name
            is_known = f"{layout.results}/details/{path.name}" in memory.files
            if path.stat().st_mtime > (layout.state / "checkout.json").stat().st_mtime or not (
                is_known or copy.exists()
            ):
                additions.results.store_details(signature, record)
        additions.take_tables(Results(results))
        additions.rows["findings"].clear()
        additions.write(None)
    return Shard(corpus if layout.corpus in memory.delivered else Path(os.path.relpath(night.corpus)), night.results)
