"""Git's plumbing. Nothing here touches a checkout or its index."""

import io
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fuzz.store.files import StoreError

_FALLBACK_IDENTITY = {"NAME": "fuzz nightly", "EMAIL": "fuzz-nightly@localhost"}  # cron often has none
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


class Log(NamedTuple):
    written: set[Version]
    replaced: set[Version]  # by another version, or by none
    deleted: set[str]


class Git:
    def __init__(self, root: Path) -> None:
        self.root = root

    def attempt(self, *arguments: str, given: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
        environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"} | variables
        try:
            return subprocess.run(
                ["git", *arguments], cwd=self.root, env=environment, input=given, capture_output=True, timeout=_PATIENCE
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
        return [each for each in unique if each in kept]

    def tree(self, commit: str, paths: Sequence[str] = ()) -> Tree:
        listed = os.fsdecode(self.run("ls-tree", "-r", "-z", commit, "--", *paths)) if commit else ""
        entries = (line.split("\t", 1) for line in listed.split("\0") if line)
        return {path: Blob(about.split()[2], about.split()[0]) for about, path in entries}

    def log(self, commits: Sequence[str], paths: Sequence[str], without: Sequence[str] = ()) -> Log:
        """What the commits and their ancestors did under `paths`."""
        log = Log(set(), set(), set())
        if not any(commits):
            return log
        listed = self.run("rev-list", "--full-history", *commits, "--not", *without, "--", *paths)
        flags = ("--stdin", "--no-commit-id", "--raw", "-r", "-c", "-z", "--root", "--no-renames")
        words = os.fsdecode(self.run("diff-tree", *flags, "--", *paths, given=listed)).split("\0")
        for about, path in zip(words[::2], words[1::2], strict=False):
            *ids, new, _ = about.split()[about.count(":") + 1 :]
            log.replaced.update((path, old) for old in ids if old.strip("0"))
            log.written.add((path, new)) if new.strip("0") else log.deleted.add(path)
        return log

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

    def commit(self, tree: Mapping[str, Blob], parents: Sequence[str], message: str) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            listed = os.fsencode("".join(f"{blob.mode} {blob.id}\t{path}\0" for path, blob in tree.items()))
            self.run("update-index", "-z", "--index-info", given=listed, GIT_INDEX_FILE=f"{scratch}/index")
            written = self.run("write-tree", GIT_INDEX_FILE=f"{scratch}/index").decode().strip()
        names = {f"GIT_{who}_{key}": it for who in ("AUTHOR", "COMMITTER") for key, it in _FALLBACK_IDENTITY.items()}
        identity = {} if self.ask("config", "user.email") else {key: os.getenv(key, it) for key, it in names.items()}
        flags = [word for parent in parents for word in ("-p", parent)]
        made = self.run("commit-tree", "--no-gpg-sign", written, *flags, given=message.encode(), **identity)
        return made.decode().strip()
