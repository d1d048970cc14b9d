"""A release of a Python library, in a folder of its own on top of an interpreter that has torch.

Sharing the interpreter keeps each release to its own few packages, where a whole environment would repeat torch.
"""

import functools
import importlib.metadata
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import uv
from packaging.version import InvalidVersion, Version

from fuzz.environments.cache import WHOLE, InstallError, Say, cache_folder, installing, run_installer, start_afresh

OUR_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
#: Every supported release of every backend accepts 1.26.4. It has no wheel for 3.13, where only coremltools 9 runs.
NUMPY = ("numpy==1.26.4; python_version < '3.13'", "numpy==2.2.6; python_version >= '3.13'")


@dataclass(frozen=True)
class Environment:
    package: str
    version: str
    pythons: tuple[str, ...]  # those that the release has wheels for, best first
    pins: tuple[str, ...] = ()
    with_requirements: bool = True  # else `pins` are all that it gets

    @property
    def python(self) -> str:
        return sys.executable if OUR_PYTHON in self.pythons else str(self._base / "bin/python")

    @property
    def folder(self) -> Path:
        """To put on `PYTHONPATH`."""
        python = OUR_PYTHON if OUR_PYTHON in self.pythons else self.pythons[0]
        return cache_folder("python", f"{self.package}-{Version(self.version)}-py{python}")

    @property
    def requirements(self) -> list[str]:
        return [f"{self.package}=={self.version}", *(NUMPY if self.with_requirements else ()), *self.pins]

    @property
    def installed(self) -> bool:
        return (self.folder / WHOLE).exists() and Path(self.python).exists()

    def install(self, say: Say) -> None:
        if OUR_PYTHON not in self.pythons:
            self._install_base(say)
        with installing(self.folder, say):
            if not self.installed:
                say(f"installing {self.package} {self.version} into the cache")
                start_afresh(self.folder)
                options = ["--target", str(self.folder), "--only-binary", self.package]
                if not self.with_requirements:
                    options.append("--no-deps")
                _pip_install(self.python, [*options, *self.requirements], say)
                (self.folder / WHOLE).touch()

    @property
    def _base(self) -> Path:
        return cache_folder("python", f"torch-{torch_version()}-py{self.pythons[0]}")

    def _install_base(self, say: Say) -> None:
        with installing(self._base, say):
            if not (self._base / WHOLE).exists() or not Path(self.python).exists():
                say(f"installing torch for Python {self.pythons[0]} into the cache (up to 3 GB)")
                found = find_python(self.pythons[0])
                start_afresh(self._base)
                command = [uv.find_uv_bin(), "venv", "--quiet", "--allow-existing", "--python", found, str(self._base)]
                run_installer(command, say)
                _pip_install(self.python, [f"torch=={torch_version()}", *NUMPY], say)
                (self._base / WHOLE).touch()


def is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


@functools.cache
def installed_version(package: str) -> str | None:
    """In our own environment."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def find_python(version: str) -> str:
    """Prefers pyenv's real interpreter: its shim for an inactive version fails, and uv's search with it."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = sorted(root.glob(f"versions/{version}.*/bin/python"))
    return str(found[-1]) if found else version


@functools.cache
def published(package: str, oldest: str, python: str = "3.12") -> list[str]:
    """The stable releases from `oldest` on, asked of whichever index uv is set to use."""
    versions: list[str] = []
    while True:
        bound = f",<{versions[0]}" if versions else ""
        command = [uv.find_uv_bin(), "pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--quiet"]
        command += ["--prerelease", "disallow", "--python", sys.executable, "--python-version", python]
        result = subprocess.run(command, input=f"{package}>={oldest}{bound}", capture_output=True, text=True)
        if result.returncode and not (versions and "No solution found" in result.stderr):
            raise InstallError(f"cannot list the releases of {package}:\n{result.stderr.strip()}")
        if result.returncode:
            return versions
        versions.insert(0, result.stdout.strip().partition("==")[2])


def torch_version() -> str:
    return importlib.metadata.version("torch").partition("+")[0]


def _pip_install(python: str, arguments: list[str], say: Say) -> None:
    command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    run_installer([*command, *arguments], say)
