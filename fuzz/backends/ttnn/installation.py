"""Finds a ttnn, and what each of its modes needs. Imports no ttnn."""

import functools
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fuzz.backends.spec import BackendError
from fuzz.environments.cache import cache_folder
from fuzz.environments.python import Environment, installed_version, is_version

PACKAGE, PINNED, OLDEST = "ttnn", "0.81.1", "0.76.0"
SIMULATOR = "TT_METAL_SIMULATOR"
#: The suffix of each chip's simulator, and its descriptor in the wheel. Only Blackhole's has been run.
CHIPS = {"blackhole": ("bh", "blackhole_140_arch.yaml"), "wormhole": ("wh", "wormhole_b0_80_arch.yaml")}

_SYSTEM_SFPI = Path("/opt/tenstorrent/sfpi")
_COMPILER = "compiler/bin/riscv-tt-elf-g++"
_PRINT_VERSION_AND_PATH = (
    "import importlib.metadata as m, importlib.util as u; print(m.version('ttnn')); print(u.find_spec('ttnn').origin)"
)


@dataclass(frozen=True)
class Installation:
    version: str
    root: Path  # holds tt_metal/, ttnn/ and runtime/
    python: str = sys.executable
    environment: Environment | None = None  # a release in the cache

    @property
    def folder(self) -> Path:
        """This installation's own folder in the cache."""
        return cache_folder("ttnn", f"{self.version}-{hashlib.sha256(str(self.root).encode()).hexdigest()[:8]}")

    @property
    def own_runtime(self) -> Path:
        """What `--install` sets up: a root for tt-metal that has the compiler too."""
        return self.folder / "runtime"

    def own_simulator(self, arch: str) -> Path:
        return self.folder / arch / f"libttsim_{CHIPS[arch][0]}.so"

    @property
    def sfpi(self) -> Path | None:
        """The folder of the SFPI compiler, found in the order in which tt-metal searches."""
        root = Path(os.environ.get("TT_METAL_RUNTIME_ROOT", self.root))
        return next((folder for folder in (root / "runtime/sfpi", _SYSTEM_SFPI) if (folder / _COMPILER).exists()), None)

    @property
    def sfpi_pins(self) -> dict[str, str]:
        return pins_in(self.root / "tt_metal/sfpi-version")


def pins_in(path: Path) -> dict[str, str]:
    """Reads a file of pinned versions, which Tenstorrent writes as shell assignments."""
    return dict(re.findall(r"^(\w+)='(.*)'$", path.read_text(encoding="utf-8"), re.MULTILINE)) if path.exists() else {}


def link_runtime(root: Path, wheel: Path) -> None:
    """Links into `root` everything that tt-metal reads from its root folder, except the compiler."""
    (root / "runtime").mkdir(parents=True, exist_ok=True)
    for part in ("runtime/hw", "tt_metal", "ttnn"):
        (root / part).symlink_to(wheel / part)


@functools.cache
def installation_of(release: str | None) -> Installation:
    ours, spec = installed_version(PACKAGE), importlib.util.find_spec(PACKAGE)
    if ours and spec and spec.origin and release in (None, ours):
        return Installation(ours, Path(spec.origin).parent)
    if release is None or is_version(release):
        environment = environment_of(release or PINNED)
        return Installation(environment.version, environment.folder / PACKAGE, environment.python, environment)
    return _built(Path(release).expanduser().absolute())


def environment_of(version: str) -> Environment:
    return Environment(PACKAGE, version, ("3.12",))


def _built(path: Path) -> Installation:
    """A tt-metal checkout with its `python_env`, or any virtual environment that has ttnn and torch."""
    python = next((file for file in (path / "python_env/bin/python", path / "bin/python") if file.exists()), None)
    answer = python and subprocess.run([python, "-I", "-c", _PRINT_VERSION_AND_PATH], capture_output=True, text=True)
    if not answer or answer.returncode:
        raise BackendError(
            f"ttnn@{path}: not a version, a built tt-metal with python_env/, or an environment with ttnn"
        )
    version, origin = answer.stdout.splitlines()[-2:]
    return Installation(version, path if (path / "tt_metal").is_dir() else Path(origin).parent, str(python))


def compiler_problem(installation: Installation, own: bool = False) -> str:
    """What is wrong with the compiler, or "". With `own`, it checks the one from `--install`, if there is one."""
    has_own = own and installation.own_runtime.exists()
    return _problem_with(installation, installation.own_runtime / "runtime/sfpi" if has_own else installation.sfpi)


@functools.cache
def _problem_with(installation: Installation, sfpi: Path | None) -> str:
    wanted = installation.sfpi_pins.get("sfpi_version", "")
    if sfpi is None:
        return f"unpack Tenstorrent's SFPI {wanted} into {_SYSTEM_SFPI}"
    try:
        output = subprocess.run([sfpi / _COMPILER, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        return f"the SFPI compiler in {sfpi} does not run ({error.strerror})"
    found = re.search(r"sfpi:(\d[\d.]*\d)", output)
    if found and wanted and found[1] != wanted:
        return f"ttnn {installation.version} needs SFPI {wanted}, and {sfpi} has {found[1]}"
    return "" if output else f"the SFPI compiler in {sfpi} does not run"


def simulated_arches(installation: Installation) -> list[str]:
    """The chip that the descriptor beside the user's own simulator names, or else those that are installed."""
    if not os.environ.get(SIMULATOR):
        return [arch for arch in CHIPS if installation.own_simulator(arch).exists()]
    try:
        text = Path(os.environ[SIMULATOR]).with_name("soc_descriptor.yaml").read_text(encoding="utf-8")
    except (OSError, ValueError):
        return []
    return [arch for arch in CHIPS if re.search(rf"arch_name:\s*{arch.upper()}", text)]


def simulator_problem(installation: Installation, arch: str, install: str) -> str:
    """What is wrong with the simulator, or "". `install` is the advice to give if nothing is set up."""
    library, arches = os.environ.get(SIMULATOR), simulated_arches(installation)
    if not library:
        return compiler_problem(installation, own=True) if arch in arches else install
    if not Path(library).is_file():
        return f"{SIMULATOR} names {library}, which is not a file"
    if not arches:
        descriptors = installation.root / "tt_metal/soc_descriptors"
        return f"copy the chip's file from {descriptors} beside {library}, as soc_descriptor.yaml"
    if arch not in arches:
        return f"the simulator that {SIMULATOR} names is a {arches[0]}, not a {arch}"
    return compiler_problem(installation, own=True)
