"""A release of a library that is built on torch, with all that it needs, in a folder that goes before our own packages.

It runs on our torch wherever the release allows that, and else the folder gets a torch too.
"""

import importlib.metadata
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from fuzz.environments.cache import WHOLE, InstallError, Say, cache_folder, installing, run_installer, start_afresh
from fuzz.environments.python import OUR_PYTHON, installed_version, torch_version

_PINS = WHOLE  # every version that the release runs with, written last
_TORCH_ITSELF = re.compile(r"torch|triton|nvidia-.*|cuda-.*")


@dataclass(frozen=True)
class Overlay:
    package: str
    version: str
    imports: tuple[str, ...]  # the modules that its worker needs
    pins: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        """To put on `PYTHONPATH`."""
        return cache_folder("python", f"{self.package}-{Version(self.version)}-py{OUR_PYTHON}-torch{torch_version()}")

    @property
    def installed(self) -> bool:
        return (self.folder / _PINS).exists()

    def version_of(self, package: str) -> str:
        """Empty until it is installed."""
        lines = (self.folder / _PINS).read_text(encoding="utf-8").split() if self.installed else []
        return next((line.partition("==")[2] for line in lines if line.startswith(f"{package}==")), "")

    def install(self, say: Say) -> None:
        with installing(self.folder, say):
            if self.installed:
                return
            try:
                pins = self._resolved(f"torch=={torch_version()}")
                wanted = {name: version for name, version in pins.items() if not _is_ours(name, version)}
                say(f"installing {self.package} {self.version} into the cache")
            except InstallError:
                pins = wanted = self._resolved("torch")
                say(f"installing {self.package} {self.version} into the cache, with torch {pins['torch']} (up to 3 GB)")
            start_afresh(self.folder)
            run_installer([*_uv("install"), "--no-deps", "--target", str(self.folder), *_lines(wanted)], say)
            self._import_once()
            (self.folder / _PINS).write_text("\n".join(_lines(pins)), encoding="utf-8")

    def _resolved(self, torch: str) -> dict[str, str]:
        command = [*_uv("compile"), "-", "--no-header", "--no-annotate", "--only-binary", self.package]
        wanted = "\n".join([f"{self.package}=={self.version}", torch, *self.pins])
        done = subprocess.run(command, input=wanted, capture_output=True, text=True)
        if done.returncode:
            raise InstallError(done.stderr.strip())
        return dict(line.split("==") for line in done.stdout.split())

    def _import_once(self) -> None:
        """That shows it to work here, and byte-compiles only what is used: a small part of what it brings."""
        variables = os.environ | {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-P", "-c", f"import {', '.join(self.imports)}"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise InstallError(f"{self.package} {self.version} cannot be imported here: {said}")


def _uv(verb: str) -> list[str]:
    return [uv.find_uv_bin(), "pip", verb, "--quiet", "--python", sys.executable]


def _lines(pins: dict[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in pins.items()]


def _is_ours(name: str, version: str) -> bool:
    """Only what comes with torch is shared: any other package of ours may change while the folder stays."""
    needed = {canonicalize_name(Requirement(each).name) for each in importlib.metadata.requires("torch") or ()}
    return bool(_TORCH_ITSELF.fullmatch(name)) or (name in needed and installed_version(name) == version)
