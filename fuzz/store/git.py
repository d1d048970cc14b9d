"""Runs git, and reads commits and files from it."""

import io
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fuzz.store.files import StoreError

_FALLBACK_IDENTITY = {"NAME": "fuzz nightly", "EMAIL": "fuzz-nightly@localhost"}
_PATIENCE = 900  # seconds for one command, so that a remote which never answers does not hold up every later night
PLAIN = "100644"


class Blob(NamedTuple):
    id: str
    mode: str = PLAIN

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


Tree = dict[str, Blob]  # by path from the repository's root
Version = tuple[str, str]  # a path and a blob's id


class Git:
    def __init__(self, root: Path, settings: Sequence[str] = ()) -> None:
        """`settings` are given to every command, as with `git -c`."""
        self.root, self._command = root, ["git", *(word for setting in settings for word in ("-c", setting))]

    def attempt(self, *arguments: str, given: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
        environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"} | variables
        try:
            return subprocess.run(
                [*self._command, *arguments],
                cwd=self.root,
                env=environment,
                input=given,
                capture_output=True,
                timeout=_PATIENCE,
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(arguments, 1, b"", f"no answer in {_PATIENCE} s".encode())

    def run(self, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
        done = self.attempt(*arguments, given=given, **variables)
        if done.returncode:
            raise StoreError(f"git {arguments[0]} failed: {self.complaint(done)}")
        return done.stdout

    def ask(self, *arguments: str) -> str:
        """Empty if git has no answer."""
        done = self.attempt(*arguments)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    def commit_of(self, name: str) -> str:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}") if name else ""

    def contains(self, commits: Sequence[str], commit: str) -> bool:
        """Whether it is in the history of one of them. It may be any text."""
        if commit in commits:
            return True
        found = self.commit_of(commit) if commits else ""
        return bool(found) and not self.run("rev-list", "-1", found, "--not", *commits)

    def independent(self, commits: Iterable[str]) -> list[str]:
        """Without those that another of them contains."""
        unique = list(dict.fromkeys(filter(None, commits)))
        kept = self.ask("merge-base", "--independent", *unique).split() if len(unique) > 1 else unique
        return [commit for commit in unique if commit in kept]

    def tree(self, commit: str, paths: Sequence[str] = ()) -> Tree:
        listed = os.fsdecode(self.run("ls-tree", "-r", "-z", commit, "--", *paths)) if commit else ""
        entries = (line.split("\t", 1) for line in listed.split("\0") if line)
        return {path: Blob(about.split()[2], about.split()[0]) for about, path in entries}

    def versions(self, commit: str, paths: Sequence[str], without: Sequence[str] = ()) -> set[Version]:
        """Each version of a file under `paths` that the commit's history wrote, less the history of `without`."""
        listed = self.run("rev-list", "--full-history", commit, "--not", *without, "--", *paths)
        flags = ("--stdin", "--no-commit-id", "--raw", "-r", "-c", "-z", "--root", "--no-renames")
        words = os.fsdecode(self.run("diff-tree", *flags, "--", *paths, given=listed)).split("\0")
        written = ((path, change.split()[-2]) for change, path in zip(words[::2], words[1::2], strict=False))
        return {(path, blob) for path, blob in written if blob.strip("0")}

    def hashed(self, files: Mapping[str, Path], *flags: str) -> Tree:
        quoted = (os.fsencode(path.absolute()).replace(b"\\", b"\\\\").replace(b'"', b'\\"') for path in files.values())
        listed = b"".join(b'"%s"\n' % path.replace(b"\n", b"\\n") for path in quoted)
        ids = self.run("hash-object", "--stdin-paths", *flags, given=listed).decode().split() if files else []
        return dict(zip(files, map(Blob, ids), strict=True))

    def ignored(self, paths: Sequence[str]) -> set[str]:
        """Those of them that git does not track and is told to ignore."""
        listed = b"".join(os.fsencode(f"./{path}") + b"\0" for path in paths)
        done = self.attempt("check-ignore", "-z", "--stdin", given=listed, GIT_LITERAL_PATHSPECS="0")
        if done.returncode > 1:  # 1 means that none is
            raise StoreError(f"git check-ignore failed: {self.complaint(done)}")
        return {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0") if path}

    def complaint(self, done: subprocess.CompletedProcess[bytes]) -> str:
        """Git's message, for the terminal and never for a file. An address may hold a token, so none is left in it."""
        lines = done.stderr.decode(errors="replace").splitlines()
        text = " ".join(word for line in lines if not line.startswith("hint:") for word in line.split())
        text = re.sub(r"[^\s']*(://|@)[^\s']+", "<address>", text)
        addresses = unquote(self.ask("remote", "--verbose"))
        for credentials in re.findall(r"://(\S+)@", addresses):
            text = text.replace(credentials.split(":", 1)[-1], "<credentials>")
        return text

    def export(self, tree: Mapping[str, Blob], folder: Path) -> None:
        """Its plain files, byte for byte."""
        files = {path: blob for path, blob in tree.items() if blob.is_file and ".." not in path.split("/")}
        asked = "".join(f"{blob.id}\n" for blob in files.values()).encode()
        contents = io.BytesIO(self.run("cat-file", "--batch", given=asked) if files else b"")
        try:
            for parent in {(folder / path).parent for path in files}:
                parent.mkdir(parents=True, exist_ok=True)
            for path in files:
                (folder / path).write_bytes(contents.read(int(contents.readline().split()[2]) + 1)[:-1])
        except OSError as error:
            raise StoreError(f"cannot write {error.filename or folder}: {error.strerror}") from None

    def identity(self) -> dict[str, str]:
        """The variables that let git make a commit where no user is configured, as is common under cron."""
        names = {
            f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _FALLBACK_IDENTITY.items()
        }
        return (
            {} if self.ask("config", "user.email") else {name: os.getenv(name, value) for name, value in names.items()}
        )
