"""Hashes what, besides the case, decides a replay's result: the backend's release and mode, and the harness."""

import hashlib
import importlib.metadata
import inspect
import json
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from fuzz.backends.registry import ResolvedBackend, resolve
from fuzz.backends.spec import Spec
from fuzz.environments.python import installed_version
from fuzz.store.files import content_hash

_OUR_CODE = Path(__file__).parents[1]


class Setups:
    """It reads each folder once, so make a new one for each night."""

    def __init__(self) -> None:
        self._hashes: dict[Path, str] = {}

    def of(self, spec: Spec) -> str:
        """For a backend that is ready. It holds no path, so two machines with the same software agree."""
        backend = resolve(spec)
        status, options = backend.status(), backend.options()
        facts = (
            (sys.platform, platform.machine(), sys.version_info[:2]),
            [installed_version(package) for package in ("torch", "numpy")],
            (status.version, str(status.evidence), status.caveat),
            [(stage.owner, stage.version) for stage in backend.stages()],
            sorted((key, value) for key, value in backend.spec.options.items() if options[key].local),
            [self._hash_of(path) for path in _code_of(backend)],
        )
        return content_hash(repr(facts).encode())

    def harness_of(self, spec: Spec) -> str:
        """Leaves out the backend's own code, so the backend need not be ready."""
        hashes = [self._hash_of(path) for path in _harness_code(resolve(spec))]
        return content_hash(repr((installed_version("torch"), hashes)).encode())

    def build_of(self, spec: Spec) -> str:
        """For a backend that is ready. Empty unless it runs from a checkout, whose version does not tell its code."""
        hashes = [self._hash_of(path) for path in _checkout_code(resolve(spec))]
        return content_hash(repr(hashes).encode()) if hashes else ""

    def _hash_of(self, root: Path) -> str:
        if root not in self._hashes:
            digest = hashlib.sha256()
            for path in _files_in(root):
                digest.update(os.fsencode(path.relative_to(root)) + b"\0" + _digest_of(path))
            self._hashes[root] = digest.hexdigest()
        return self._hashes[root]


def _code_of(backend: ResolvedBackend) -> Iterator[Path]:
    """The files and folders whose content can change while every version stays the same."""
    yield from _harness_code(backend)
    if library := backend.library():
        yield from (library.root / path for path in library.paths)
    else:
        yield from _checkout_code(backend)


def _harness_code(backend: ResolvedBackend) -> Iterator[Path]:
    yield _OUR_CODE
    declaring = Path(inspect.getfile(type(backend.declared)))
    if not declaring.is_relative_to(_OUR_CODE):
        yield declaring.parent if declaring.with_name("__init__.py").exists() else declaring


def _checkout_code(backend: ResolvedBackend) -> Iterator[Path]:
    if backend.given.release and Path(backend.given.release).is_dir():
        library = backend.library()
        yield from (library.root / path for path in library.paths) if library else [Path(backend.given.release)]
    else:
        for package in sorted({backend.name, *(stage.owner for stage in backend.stages())}):
            yield from _editable_source(package)


def _editable_source(package: str) -> Iterator[Path]:
    """The folder from which the package was installed with `pip install -e`, if it was."""
    try:
        origin = json.loads(importlib.metadata.distribution(package).read_text("direct_url.json") or "{}")
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return
    if origin.get("dir_info", {}).get("editable"):
        yield Path(url2pathname(urlparse(origin["url"]).path))


def _files_in(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_by_product(Path(folder, name)))
        yield from (path for name in sorted(names) if (path := Path(folder, name)).is_file())


def _is_by_product(folder: Path) -> bool:
    """Whether git, Python or Cargo keeps it for itself."""
    is_cargos = folder.name == "target" and folder.with_name("Cargo.toml").exists()
    return is_cargos or folder.name in (".git", "__pycache__")


def _digest_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # the backend cannot read it either
        return b""
