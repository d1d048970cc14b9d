"""The nightly branch. It is read and written without being checked out, so the user's own branch and index stay."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from fuzz.store.files import StoreError
from fuzz.store.merge import merge_shards
from fuzz.store.results import Results

_FALLBACK_IDENTITY = {"NAME": "fuzz nightly", "EMAIL": "fuzz-nightly@localhost"}  # cron often has none
_NOT_COMMITTED = ("index.html", "junit.xml")  # made again from the rest, and large


class Branch:
    def __init__(self, name: str, root: Path, corpus: Path, results: Path) -> None:
        self.name, self._root, self._folders = name, root, {"corpus": corpus, "results": results}
        self._paths = {key: folder.resolve().relative_to(root).as_posix() for key, folder in self._folders.items()}
        self._ref, self._last_seen = f"refs/heads/{name}", f"refs/fuzz/{name}"
        self._git("check-ref-format", "--branch", name)

    @staticmethod
    def round(name: str, corpus: Path, results: Path) -> "Branch | None":
        """None unless both folders are in the git repository of the current folder."""
        if shutil.which("git") is None:
            return None
        found = subprocess.run(["git", "rev-parse", "--show-toplevel"], capture_output=True, text=True)
        root = Path(found.stdout.strip()).resolve()
        inside = found.returncode == 0 and all(each.resolve().is_relative_to(root) for each in (corpus, results))
        return Branch(name, root, corpus, results) if inside else None

    def restore(self) -> None:
        """Merges what the branch holds into the folders, so that the night starts where the last one ended."""
        for tip in self._tips():
            base = self._commit(self._last_seen) or self._git("merge-base", "HEAD", tip, check=False).decode().strip()
            with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as shared:
                if base:
                    self._unpack(base, Path(shared))
                if self._unpack(tip, Path(theirs)):
                    decided = Results(Path(shared, "results")).findings()
                    merge_shards([Path(theirs)], self._folders["corpus"], self._folders["results"], decided)

    def commit(self, message: str) -> str:
        """The user's HEAD with the two folders as they are now, on top of the branch. Returns the commit."""
        head, tips = self._commit("HEAD"), self._tips()
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("read-tree", head or "--empty", variables=index)
            present = [path for key, path in self._paths.items() if self._folders[key].exists()]
            left_out = (f":(exclude){self._paths['results']}/{name}" for name in _NOT_COMMITTED)
            self._git("add", "--force", "--all", "--", *present, *left_out, variables=index)
            tree = self._git("write-tree", variables=index).decode().strip()
        parents = self._independent([*tips, *[head] * bool(head)])
        identity = {}
        if not self._git("config", "user.email", check=False):
            identity = {
                f"GIT_{who}_{key}": it for who in ("AUTHOR", "COMMITTER") for key, it in _FALLBACK_IDENTITY.items()
            }
            identity = {key: os.environ.get(key, value) for key, value in identity.items()}
        arguments = [each for parent in parents for each in ("-p", parent)]
        commit = (
            self._git("commit-tree", "--no-gpg-sign", tree, *arguments, "-m", message, variables=identity)
            .decode()
            .strip()
        )
        for ref in (self._ref, self._last_seen):
            self._git("update-ref", ref, commit)
        if self._git("symbolic-ref", "--quiet", "HEAD", check=False).decode().strip() == self._ref:
            self._git("reset", "--quiet", "--", *present)  # it is checked out after all, so its index must follow
        return commit[:10]

    def push(self) -> None:
        self._git("push", "--quiet", "origin", f"{self._ref}:{self._ref}", variables={"GIT_TERMINAL_PROMPT": "0"})

    def _tips(self) -> list[str]:
        return self._independent(list(filter(None, map(self._commit, (self._ref, f"refs/remotes/origin/{self.name}")))))

    def _independent(self, commits: list[str]) -> list[str]:
        kept = self._git("merge-base", "--independent", *commits).decode().split() if commits else []
        return [each for each in dict.fromkeys(commits) if each in kept]

    def _commit(self, ref: str) -> str:
        return self._git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", check=False).decode().strip()

    def _unpack(self, commit: str, target: Path) -> bool:
        for key, path in self._paths.items():
            if archive := self._git("archive", f"{commit}:{path}", check=False):
                with tarfile.open(fileobj=BytesIO(archive)) as files:
                    files.extractall(target / key, filter="data")
        return any(target.iterdir())

    def _git(self, *arguments: str, check: bool = True, variables: dict[str, str] | None = None) -> bytes:
        done = subprocess.run(
            ["git", *arguments], cwd=self._root, env=os.environ | (variables or {}), capture_output=True
        )
        if done.returncode and check:
            raise StoreError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return b"" if done.returncode else done.stdout
