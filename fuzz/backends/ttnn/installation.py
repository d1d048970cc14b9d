"""Finds a ttnn, and what each of its modes needs. Imports no ttnn."""

import functools
import importlib.util
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fuzz.backends.spec import BackendError
from fuzz.environments.python import Environment, installed_version, is_version

PACKAGE, PINNED, OLDEST = "ttnn", "0.81.1", "0.76.0"
HAS_WHEEL = sys.platform == "linux" and platform.machine() == "x86_64"

_SYSTEM_SFPI = Path("/opt/tenstorrent/sfpi")
_COMPILER = "compiler/bin/riscv-tt-elf-g++"
_ASK = (
    "import importlib.metadata as m, importlib.util as u; print(m.version('ttnn')); print(u.find_spec('ttnn').origin)"
)


@dataclass(frozen=True)
class Installation:
    version: str
    root: Path  # holds tt_metal/, ttnn/ and runtime/
    python: str = sys.executable
    environment: Environment | None = None  # a release in the cache

    @property
    def sfpi(self) -> Path | None:
        """Where tt-metal looks for its compiler, in its own order."""
        root = Path(os.environ.get("TT_METAL_RUNTIME_ROOT", self.root))
        return next((each for each in (root / "runtime/sfpi", _SYSTEM_SFPI) if (each / _COMPILER).exists()), None)

    @property
    def wanted_sfpi(self) -> str:
        try:
            return re.findall(r"sfpi_version='(.+?)'", (self.root / "tt_metal/sfpi-version").read_text())[0]
        except (OSError, IndexError):
            return ""


@functools.cache
def installation_of(release: str | None) -> Installation:
    ours, spec = installed_version(PACKAGE), importlib.util.find_spec(PACKAGE)
    if ours and spec and spec.origin and release in (None, ours):
        return Installation(ours, Path(spec.origin).parent)
    if release is None or is_version(release):
        environment = Environment(PACKAGE, release or PINNED, ("3.12",))
        return Installation(environment.version, environment.folder / PACKAGE, environment.python, environment)
    return _built(Path(release).expanduser().absolute())


def _built(path: Path) -> Installation:
    """A tt-metal checkout with its `python_env`, or any virtual environment that has ttnn and torch."""
    python = next((each for each in (path / "python_env/bin/python", path / "bin/python") if each.exists()), None)
    answer = python and subprocess.run([python, "-I", "-c", _ASK], capture_output=True, text=True)
    if not answer or answer.returncode:
        raise BackendError(
            f"ttnn@{path}: not a version, a built tt-metal with python_env/, or an environment with ttnn"
        )
    version, origin = answer.stdout.splitlines()[-2:]
    return Installation(version, path if (path / "tt_metal").is_dir() else Path(origin).parent, str(python))


@functools.cache
def compiler_problem(installation: Installation) -> str:
    wanted, sfpi = installation.wanted_sfpi, installation.sfpi
    if sfpi is None:
        return f"unpack Tenstorrent's SFPI {wanted} into {_SYSTEM_SFPI}"
    try:
        said = subprocess.run([sfpi / _COMPILER, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        return f"the SFPI compiler in {sfpi} does not run ({error.strerror})"
    found = re.search(r"sfpi:(\d[\d.]*\d)", said)
    if found and wanted and found[1] != wanted:
        return f"ttnn {installation.version} needs SFPI {wanted}, and {sfpi} has {found[1]}"
    return "" if said else f"the SFPI compiler in {sfpi} does not run"


def simulated_arch() -> str:
    """The chip that the simulator's descriptor names, or nothing."""
    try:
        text = Path(os.environ["TT_METAL_SIMULATOR"]).with_name("soc_descriptor.yaml").read_text()
    except (KeyError, OSError, ValueError):
        return ""
    return "blackhole" if re.search(r"arch_name:\s*BLACKHOLE", text) else "wormhole"


def simulator_problem(installation: Installation) -> str:
    library = os.environ.get("TT_METAL_SIMULATOR")
    if not library:
        return "set TT_METAL_SIMULATOR to Tenstorrent's libttsim (docs/ttnn.md has the steps)"
    if not Path(library).is_file():
        return f"TT_METAL_SIMULATOR names {library}, which is not a file"
    if not simulated_arch():
        descriptors = installation.root / "tt_metal/soc_descriptors"
        return f"copy the chip's file from {descriptors} beside {library}, as soc_descriptor.yaml"
    return compiler_problem(installation)
