"""What `NAME@PATH` means for a stack that starts from `torch.export`: a checkout, or an environment with a build."""

import functools
import importlib.metadata
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from fuzz.backends.library import Library


@dataclass(frozen=True)
class Layout:
    """Where things are in the stack's repository."""

    module: str
    version_file: str
    flat: tuple[str, ...] = ()  # as `Library.flat`

    def library(self, root: Path) -> Library:
        return Library(root, self.module, is_checkout=True, flat=self.flat)


@dataclass(frozen=True)
class Checkout:
    """Its Python runs over a wheel, which gives all else."""

    library: Library
    version: str
    not_run: tuple[str, ...]  # the changed files that come from the wheel


@dataclass(frozen=True)
class Build:
    """Another Python environment, in which the stack is installed. Reports versions as a release in the cache does."""

    python: str
    version: str
    versions: dict[str, str]
    not_run: tuple[str, ...]  # the changed files of its source that are newer than the build

    def version_of(self, package: str) -> str:
        return self.versions.get(canonicalize_name(package), "")


@functools.cache
def source_at(folder: Path, package: str, layout: Layout) -> Checkout | Build | None:
    """None if the folder is neither."""
    if (folder / "bin/python").exists():
        return _build_in(folder, package, layout)
    try:
        version = re.findall(r"\d+\.\d+\.\d+[\w.]*", (folder / layout.version_file).read_text(encoding="utf-8"))[-1]
    except (OSError, IndexError):
        return None
    return Checkout(layout.library(folder), version, _not_run(layout.library(folder)))


def _build_in(folder: Path, package: str, layout: Layout) -> Build | None:
    sites = [str(site) for site in folder.glob("lib/python3*/site-packages")]
    installed = {str(canonicalize_name(found.name)): found for found in importlib.metadata.distributions(path=sites)}
    if (own := installed.get(package)) is None:
        return None
    stale: tuple[str, ...] = ()
    origin = json.loads(own.read_text("direct_url.json") or "{}")
    if "dir_info" in origin:  # it was built from a folder
        library = layout.library(Path(url2pathname(urlparse(origin["url"]).path)))
        built = max(
            Path(str(own.locate_file(file))).stat().st_mtime for file in own.files or () if file.name == "RECORD"
        )
        changed = _not_run(library) if origin["dir_info"].get("editable") else _changed(library)
        stale = tuple(file for file in changed if _is_newer(library.root / file, built))
    versions = {name: found.version for name, found in installed.items()}
    return Build(str(folder / "bin/python"), own.version, versions, stale)


def _is_newer(path: Path, time: float) -> bool:
    return path.exists() and path.stat().st_mtime > time


def _not_run(library: Library) -> tuple[str, ...]:
    return tuple(filter(library.needs_a_build, _changed(library)))


def _changed(library: Library) -> list[str]:
    """The user's own changes to the code: those that origin's main branch lacks, committed or not."""

    def git(*arguments: str) -> str:
        try:
            return os.fsdecode(subprocess.run(["git", *arguments], cwd=library.root, capture_output=True).stdout)
        except OSError:
            return ""

    base = git("merge-base", "HEAD", "origin/HEAD").strip() or "HEAD"
    files = git("diff", "--name-only", "--relative", "-z", base, "--", *library.paths).split("\0")
    return [file for file in files if library.needs_a_build(file) or library.holds(library.file_of(file))]
