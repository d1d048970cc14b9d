"""A detached git worktree in which a night merges and commits, so that the user's checkout is never touched."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fuzz.store.files import StoreError
from fuzz.store.git import Blob, Git

#: The user's own settings must not run code here, ask for a key, change line ends, or resolve a conflict for us.
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.autocrlf=false",
    "core.sparseCheckout=false",
    "commit.gpgSign=false",
    "merge.verifySignatures=false",
    "rerere.enabled=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
#: Cases look alike, so git would take a deleted one and an added one for a rename.
_MERGE = ("--no-commit", "--no-ff", "--allow-unrelated-histories", "--strategy=recursive", "-Xno-renames")
OURS, THEIRS = 2, 3  # git's numbers for the sides of a conflict


class Worktree:
    def __init__(self, repository: Git, root: Path) -> None:
        self.root, self.git = root, Git(root, _SETTINGS)
        self._repository = Git(repository.root, _SETTINGS)
        self.head = ""

    def create(self, commit: str) -> None:
        """With no commit, it starts from an empty one."""
        if self.root.exists():  # a night that was killed has left it
            self.remove()
        if not commit:
            empty = self._repository.run("mktree").decode().strip()
            made = self._repository.run(
                "commit-tree", empty, "-m", "Start fuzzing", given=b"", **self._repository.identity()
            )
            commit = made.decode().strip()
        self._repository.run("worktree", "add", "--quiet", "--force", "--force", "--detach", str(self.root), commit)
        self.head = commit

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        self._repository.attempt("worktree", "remove", "--force", "--force", str(self.root))

    def start_merge(self, commit: str) -> dict[str, dict[int, Blob]]:
        """Gives each path in conflict, with the sides that have it. `commit` or `abort_merge` must follow."""
        done = self.git.attempt("merge", *_MERGE, commit, given=b"", **self.git.identity())
        conflicts: dict[str, dict[int, Blob]] = defaultdict(dict)
        for entry in filter(None, os.fsdecode(self.git.run("ls-files", "--unmerged", "-z")).split("\0")):
            about, path = entry.split("\t", 1)
            mode, blob, side = about.split()
            conflicts[path][int(side)] = Blob(blob, mode)
        if done.returncode and not conflicts:
            raise StoreError(f"git merge failed: {self.git.complaint(done)}")
        return conflicts

    def abort_merge(self) -> None:
        self.git.run("reset", "--quiet", "--hard")

    def commit(self, paths: Sequence[str], message: str, leave_out: Sequence[str] = ()) -> str:
        """Of all that is under `paths` now, ignored or not: nothing gets here that is not meant for the branch."""
        for path in paths:
            (self.root / path).mkdir(parents=True, exist_ok=True)
        self.git.run("add", "--all", "--force", "--", *paths)
        if leave_out:
            self.git.run("reset", "--quiet", "--", *leave_out)
        flags = ("--quiet", "--allow-empty", "--no-verify", "--file=-")
        self.git.run("commit", *flags, given=message.encode(), **self.git.identity())
        self.head = self.git.commit_of("HEAD")
        return self.head
