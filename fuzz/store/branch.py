"""The nightly branch as refs: where it stands here and on origin, and how it moves."""

from collections.abc import Sequence
from pathlib import Path

from fuzz.store.files import StoreError
from fuzz.store.git import Git

_NO_SUCH_REF = 2  # the status of `git ls-remote --exit-code`


class Branch:
    def __init__(self, git: Git, name: str) -> None:
        git.run("check-ref-format", "--branch", name)
        self._git, self.name = git, name
        self._local, self._remote = f"refs/heads/{name}", f"refs/remotes/origin/{name}"
        self._pushed = f"refs/fuzz-pushed/{name}"  # the last night that reached origin
        self._waiting = f"refs/fuzz-waiting/{name}"  # a night that a checkout of the branch could not take
        self.has_origin = bool(git.ask("config", "remote.origin.url"))

    def fetch(self) -> str:
        """Gives what went wrong, if anything did."""
        if not self.has_origin:
            return ""
        done = self._git.attempt("fetch", "--quiet", "--no-tags", "origin", f"+{self._local}:{self._remote}")
        if (
            done.returncode
            and self._git.attempt("ls-remote", "--exit-code", "origin", self._local).returncode == _NO_SUCH_REF
        ):
            return ""
        return self._git.complaint(done) if done.returncode else ""

    def deepen(self) -> None:
        """Without its history, a shallow clone cannot tell which side changed a file."""
        if self.has_origin and self._git.ask("rev-parse", "--is-shallow-repository") == "true":
            done = self._git.attempt("fetch", "--quiet", "--no-tags", "--unshallow", "origin")
            if done.returncode:
                raise StoreError(
                    f"this is a shallow clone, and `git fetch --unshallow` failed: {self._git.complaint(done)}"
                )

    def changes_workflows(self, commit: str) -> bool:
        """Whether pushing it would change origin's branch in `.github/workflows`."""
        remote = self._refs(self._remote).get(self._remote)
        return bool(remote and self._git.ask("diff", "--name-only", remote, commit, "--", ".github/workflows"))

    def tips(self) -> list[str]:
        """The commits to continue from, origin's first.

        A night that we pushed and that is no longer on origin's branch was removed on purpose, so it is left out.
        """
        refs = self._refs(self._remote, self._local, self._waiting, self._pushed)
        remote, pushed = refs.get(self._remote, ""), refs.get(self._pushed)
        here = [refs.get(ref, "") for ref in (self._local, self._waiting)]
        return self._git.independent([remote, *(commit for commit in here if not remote or commit != pushed)])

    def published(self) -> str:
        """The newest commit of HEAD that origin's main branch has: joining it publishes nothing of the user's."""
        if not self.has_origin:
            return self._git.commit_of("HEAD")
        names = ("HEAD", "main", "master", self._git.ask("symbolic-ref", "--quiet", "--short", "HEAD") or "HEAD")
        wanted = [f"refs/remotes/origin/{name}" for name in names if name != self.name]
        refs = self._refs(*wanted)
        main = next((refs[ref] for ref in wanted if ref in refs), None)
        return self._git.ask("merge-base", "HEAD", main) if main else ""

    def push(self, commit: str) -> str:
        """Never by force. Gives what went wrong, if anything did."""
        done = self._git.attempt("push", "--quiet", "--no-follow-tags", "origin", f"{commit}:{self._local}")
        if done.returncode:
            return self._git.complaint(done) or "it was refused"
        updates = "".join(f"update {ref} {commit}\n" for ref in (self._remote, self._pushed))
        self._git.run("update-ref", "--stdin", given=updates.encode())
        return ""

    def checkout(self) -> Path | None:
        """The working tree in which it is checked out."""
        found = self._git.ask("for-each-ref", "--format=%(worktreepath)", self._local)
        return Path(found).resolve() if found else None

    def move(self, commit: str, staged: Sequence[str] = ()) -> str:
        """Gives why it could not. `staged` are folders of a checkout of it that already hold the commit's files."""
        if folder := self.checkout():
            self._git.run("update-ref", self._waiting, commit)
            if staged:
                Git(folder).attempt("reset", "--quiet", commit, "--", *staged)
            if (done := Git(folder).attempt("merge", "--quiet", "--ff-only", commit)).returncode:
                return f"{self.name} is checked out in {folder}, and could not be moved: {self._git.complaint(done)}"
        updates = f"delete {self._waiting}\n"
        if not folder:
            updates += f"update {self._local} {commit}\n"
        self._git.run("update-ref", "--stdin", given=updates.encode())
        return ""

    def _refs(self, *names: str) -> dict[str, str]:
        listed = self._git.ask("for-each-ref", "--format=%(refname) %(objectname)", *names)
        return {line.split()[0]: line.split()[1] for line in listed.splitlines()}
