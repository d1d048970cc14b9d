"""Installs a release of a Python library into a cache folder of its own, which a worker puts on `PYTHONPATH`.

The release shares our interpreter and our torch where it can, since a whole environment would repeat torch. It gets
another Python if it has no wheel for ours, and another torch if its requirements exclude ours.
"""

import functools
import importlib.metadata
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from fuzz.environments.cache import WHOLE, InstallError, Say, cache_folder, installing, run_installer, start_afresh

OUR_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
#: Every supported release of every backend accepts 1.26.4. It has no wheel for 3.13, where only coremltools 9 runs.
NUMPY = ("numpy==1.26.4; python_version < '3.13'", "numpy==2.2.6; python_version >= '3.13'")
_TORCH_ITSELF = re.compile(r"torch|triton|nvidia-.*|cuda-.*")


@dataclass(frozen=True)
class Environment:
    package: str
    version: str
    pythons: tuple[str, ...] = (OUR_PYTHON,)  # the versions that the release has wheels for, best first
    pins: tuple[str, ...] = ()  # further requirements, which the release needs but does not declare
    with_requirements: bool = True  # if false, only the package and `pins` are installed
    requires_torch: bool = False  # the release limits torch's version, so the folder may need a torch of its own
    imports: tuple[str, ...] = ()  # modules that must import before the install counts as complete

    @property
    def shares_our_python(self) -> bool:
        return OUR_PYTHON in self.pythons

    @property
    def python(self) -> str:
        return sys.executable if self.shares_our_python else str(self._other_python / "bin/python")

    @property
    def folder(self) -> Path:
        """The folder to put on `PYTHONPATH`."""
        name = f"{self.package}-{Version(self.version)}-py{self._python_version}"
        return cache_folder("python", f"{name}-torch{torch_version()}" if self.requires_torch else name)

    @property
    def requirements(self) -> list[str]:
        numpy = NUMPY if self.with_requirements and not self.requires_torch else ()
        return [f"{self.package}=={self.version}", *numpy, *self.pins]

    @property
    def installed(self) -> bool:
        return (self.folder / WHOLE).exists() and Path(self.python).exists()

    def version_of(self, package: str) -> str:
        """The version of a package that the release was resolved with. Empty until the release is installed."""
        lines = (self.folder / WHOLE).read_text(encoding="utf-8").split() if self.installed else []
        return dict(line.split("==") for line in lines).get(package, "")

    def install(self, say: Say) -> None:
        if not self.shares_our_python:
            self._install_other_python(say)
        with installing(self.folder, say):
            if self.installed:
                return
            versions, needed = self._plan()
            size = f", with torch {needed['torch']} (up to 3 GB)" if "torch" in needed else ""
            say(f"installing {self.package} {self.version} into the cache{size}")
            start_afresh(self.folder)
            options = ["--no-deps", "--target", str(self.folder), "--only-binary", self.package]
            if not self.imports:  # otherwise importing compiles what is used, which is a small part of the whole
                options.append("--compile-bytecode")
            run_installer([*_uv_pip("install", self.python), *options, *_pinned(needed)], say)
            if self.imports:
                self._check_imports()
            (self.folder / WHOLE).write_text("\n".join(_pinned(versions)), encoding="utf-8")

    def _plan(self) -> tuple[dict[str, str], dict[str, str]]:
        """The version of every package that the release runs with, and those of them that the folder must hold."""
        if not self.requires_torch:
            versions = self._resolve()
            return versions, versions
        try:
            versions = self._resolve(f"torch=={torch_version()}")
        except InstallError:  # the release does not accept our torch
            versions = self._resolve("torch")
            return versions, versions
        return versions, {name: version for name, version in versions.items() if not _comes_with_torch(name, version)}

    def _resolve(self, *further: str) -> dict[str, str]:
        command = [*_uv_pip("compile", self.python), "-", "--no-header", "--no-annotate", "--only-binary", self.package]
        if not self.with_requirements:
            command.append("--no-deps")
        done = subprocess.run(command, input="\n".join([*self.requirements, *further]), capture_output=True, text=True)
        if done.returncode:
            raise InstallError(done.stderr.strip())
        return dict(line.split("==") for line in done.stdout.split())

    def _check_imports(self) -> None:
        variables = os.environ | {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": ""}
        command = [self.python, "-P", "-c", f"import {', '.join(self.imports)}"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise InstallError(f"{self.package} {self.version} cannot be imported here: {reason}")

    @property
    def _python_version(self) -> str:
        return OUR_PYTHON if self.shares_our_python else self.pythons[0]

    @property
    def _other_python(self) -> Path:
        """A virtual environment with our version of torch, shared by all releases that need that Python."""
        return cache_folder("python", f"torch-{torch_version()}-py{self._python_version}")

    def _install_other_python(self, say: Say) -> None:
        folder = self._other_python
        with installing(folder, say):
            if (folder / WHOLE).exists() and Path(self.python).exists():
                return
            say(f"installing torch for Python {self._python_version} into the cache (up to 3 GB)")
            found = find_python(self._python_version)
            start_afresh(folder)
            run_installer(
                [uv.find_uv_bin(), "venv", "--quiet", "--allow-existing", "--python", found, str(folder)], say
            )
            packages = [f"torch=={torch_version()}", *NUMPY]
            run_installer([*_uv_pip("install", self.python), "--compile-bytecode", *packages], say)
            (folder / WHOLE).touch()


def built_for_torch(package: str, torch: str) -> Path:
    """The folder with the release of a package that goes with this torch, and nothing else. Installed on first use."""
    folder = cache_folder("python", f"{package}-for-torch{torch}-py{OUR_PYTHON}")
    with installing(folder, lambda line: None):
        if not (folder / WHOLE).exists():
            version = Environment("torch", torch, pins=(package,), requires_torch=True)._resolve()[package]
            start_afresh(folder)
            options = ["--no-deps", "--compile-bytecode", "--target", str(folder), "--only-binary", package]
            run_installer([*_uv_pip("install", sys.executable), *options, f"{package}=={version}"], lambda line: None)
            (folder / WHOLE).touch()
    return folder


def is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


@functools.cache
def installed_version(package: str) -> str | None:
    """The package's version in our own environment, if it is there."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def find_python(version: str) -> str:
    """Prefers pyenv's real interpreter, since pyenv's shim for an inactive version fails and stops uv's search."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = sorted(root.glob(f"versions/{version}.*/bin/python"))
    return str(found[-1]) if found else version


@functools.cache
def published(package: str, oldest: str, python: str = "3.12") -> list[str]:
    """The stable releases from `oldest` on, according to the index that uv is set to use."""
    versions: list[str] = []
    while True:
        bound = f",<{versions[0]}" if versions else ""
        command = [*_uv_pip("compile", sys.executable), "-", "--no-deps", "--no-header", "--no-annotate"]
        command += ["--prerelease", "disallow", "--python-version", python]
        result = subprocess.run(command, input=f"{package}>={oldest}{bound}", capture_output=True, text=True)
        if result.returncode and not (versions and "No solution found" in result.stderr):
            raise InstallError(f"cannot list the releases of {package}:\n{result.stderr.strip()}")
        if result.returncode:
            return versions
        versions.insert(0, result.stdout.strip().partition("==")[2])


@functools.cache
def torch_version() -> str:
    return importlib.metadata.version("torch").partition("+")[0]


def missing_trace() -> str:
    """Why our torch cannot trace a module. Empty if it can. It goes by the version, since the driver has no torch."""
    version = (installed_version("torch") or "0").partition("+")[0]
    return f"torch {version} has no torch.jit.trace" if Version(version).release >= (2, 16) else ""


def _uv_pip(verb: str, python: str) -> list[str]:
    return [uv.find_uv_bin(), "pip", verb, "--quiet", "--python", python]


def _pinned(versions: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in versions.items()]


def _comes_with_torch(name: str, version: str) -> bool:
    """Only these packages are shared with our environment. Any other may change there while the folder is cached."""
    required = {canonicalize_name(Requirement(text).name) for text in importlib.metadata.requires("torch") or ()}
    return bool(_TORCH_ITSELF.fullmatch(name)) or (name in required and installed_version(name) == version)
