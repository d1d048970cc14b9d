"""Reads that follow no link, and writes that leave every file whole, whatever happens to the process or the disk."""

import contextlib
import functools
import hashlib
import json
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import psutil

_SAFE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,200}")
_PARTIAL = re.compile(r"\.fuzz-(\d{1,9})-[0-9a-f]{8}\.partial")  # the number is the process that writes it


class StoreError(Exception):
    """A result file or folder that cannot be read or written. The message names it."""


def write_whole(path: Path, text: str | bytes) -> None:
    """Readers see the old text or the new. An unchanged file is left alone."""
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    partial = path.with_name(f".fuzz-{os.getpid()}-{secrets.token_hex(4)}.partial")
    try:
        if path.is_symlink():
            raise StoreError(f"cannot write {path}: it is a link")
        if path.is_file() and path.read_bytes() == data:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep(path.parent)
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise StoreError(f"cannot write {path}: {error.strerror}") from None


def content_hash(data: bytes) -> str:
    """For a file's name."""
    return hashlib.sha256(data).hexdigest()[:12]


def read_bytes(path: Path) -> bytes:
    """A result file may come from someone else, and a link in its place could lead anywhere."""
    try:
        if not stat.S_ISREG(mode := path.lstat().st_mode):
            raise StoreError(f"cannot read {path}: it is {'a link' if stat.S_ISLNK(mode) else 'not a file'}")
        return path.read_bytes()
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None


def plain_files(folder: Path, suffix: str) -> list[Path]:
    return [folder / name for name in plain_names(folder, suffix)]


def plain_names(folder: Path, suffix: str) -> list[str]:
    """Sorted, without links and hidden files. A missing folder has none."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"cannot read {folder}: {error.strerror}") from None
    return [name for name in sorted(names) if name.endswith(suffix) and not name.startswith(".")]


def files_below(folder: Path) -> dict[str, Path]:
    """By path from the folder. Without links, hidden files and a spreadsheet's lock files."""
    found: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        inside = Path(parent).relative_to(folder).parts
        found |= {"/".join([*inside, name]): Path(parent, name) for name in names if not name.startswith((".", "~$"))}
    return {name: path for name, path in found.items() if path.is_file() and not path.is_symlink()}


def is_inside(path: Path, folder: Path) -> bool:
    """Whether it is below the folder, with no link and no `..` on the way from there."""
    if not path.is_relative_to(folder) or "\0" in str(path):
        return False
    return Path(os.path.realpath(path)) == Path(os.path.realpath(folder), path.relative_to(folder))


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise StoreError(f"cannot read {path}: {error}; delete it or restore it from git") from None
    if not isinstance(record, dict):
        raise StoreError(f"{path} does not hold a JSON object; delete it or restore it from git")
    return record


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lets one process at a time change a folder. The lock's file is kept elsewhere, so that nobody commits it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise StoreError(f"cannot use {folder} as a folder: {cause}") from None
    name = f"fuzz-{os.getuid()}-{content_hash(bytes(folder.resolve()))}.lock"
    with filelock.FileLock(Path(tempfile.gettempdir(), name)):
        yield


@functools.cache
def _sweep(folder: Path) -> None:
    """Removes what a killed process left half written. Once is enough, and a large folder is slow to list."""
    for leftover in folder.glob(".fuzz-*.partial"):
        if (name := _PARTIAL.fullmatch(leftover.name)) and not psutil.pid_exists(int(name[1])):
            leftover.unlink(missing_ok=True)


def file_for(folder: Path, signature: str) -> Path:
    """A signature can come from a stranger's file, so it must not lead out of the folder."""
    if not _SAFE_NAME.fullmatch(signature):
        raise StoreError(f"{signature!r} is not a signature (letters, digits and _ . + -)")
    return folder / f"{signature}.json"
