"""Asks uv's resolver where each backend installs, and compares the answers with the manual and `wheels.py`.

Run it as `.venv/bin/python scripts/platforms.py`. It needs a package index, and installs nothing. It prints the table
for docs/backends.md, and exits with 1 if that page or `fuzz/environments/wheels.py` says anything else.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Callable, Sequence

import environment
import uv

from fuzz.backends.burn.install import WHEEL_PYTHON, wheels_of
from fuzz.backends.burn.releases import RELEASES
from fuzz.backends.coreai.backend import CoreAI
from fuzz.backends.coreml import releases as core_ml
from fuzz.backends.executorch.backend import ExecuTorch
from fuzz.backends.exported.backend import ExportedBackend
from fuzz.backends.spec import Spec
from fuzz.backends.torch_ttnn import backend as torch_ttnn
from fuzz.backends.ttnn import installation as ttnn
from fuzz.environments import wheels
from fuzz.environments.cache import InstallError
from fuzz.environments.python import NUMPY, Environment, torch_version
from fuzz.environments.wheels import Platform, missing_wheel

COLUMNS = (wheels.X86_LINUX, wheels.X86_NEWER_LINUX, wheels.ARM_LINUX, wheels.MAC, wheels.NEWER_MAC)
#: Further platforms, each with the column whose answers it must share: versions just below the next column, and the
#: newest Arm Linux that uv knows.
BETWEEN = {
    Platform("linux", "x86_64", (2, 33)): wheels.X86_LINUX,
    Platform("linux", "aarch64", (2, 40)): wheels.ARM_LINUX,
    Platform("darwin", "arm64", (15,)): wheels.MAC,
}
PYTHONS = ("3.11", "3.12", "3.13")
CORE_ML_RELEASES = (core_ml.OLDEST, "8.0", "8.1", "9.0")  # the oldest, and those at which our set-up changes
#: Where coremltools has no wheel, it installs from source without native code. Only Core ML needs that code.
FROM_SOURCE = ("--no-binary", core_ml.PACKAGE)

Check = Callable[[Platform, str], bool]


@functools.cache
def resolves(host: Platform, python: str, requirements: tuple[str, ...], *options: str) -> bool:
    """Whether uv can resolve the requirements from wheels alone, unless `options` allow a source package."""
    version = "_".join(map(str, host.version))
    target = "aarch64-apple-darwin" if host.system == "darwin" else f"{host.machine}-manylinux_{version}"
    command = [uv.find_uv_bin(), "pip", "compile", "-", "--quiet", "--only-binary", ":all:", "--python", sys.executable]
    command += ["--python-platform", target, "--python-version", python, *options]
    variables = os.environ | ({"MACOSX_DEPLOYMENT_TARGET": f"{version}.0"} if host.system == "darwin" else {})
    done = subprocess.run(
        command, input="\n".join(requirements), env=variables, cwd=environment.ROOT, capture_output=True, text=True
    )
    if done.returncode and "No solution found" not in done.stderr:
        raise InstallError(done.stderr)
    return done.returncode == 0


def with_core_ml_source(host: Platform) -> tuple[str, ...]:
    return FROM_SOURCE if missing_wheel(core_ml.PACKAGE, host) else ()


def checkout(host: Platform, python: str) -> bool:
    extras = [f"--extra={name}" for name in environment.extras(not missing_wheel(ttnn.PACKAGE, host))]
    options = ("pyproject.toml", *extras, "--constraint=constraints.txt", *with_core_ml_source(host))
    return python in environment.PYTHONS and resolves(host, python, (), *options)


def package(host: Platform, python: str) -> bool:
    return resolves(host, python, (), "pyproject.toml")


def cached(*releases: Environment) -> Check:
    """A check for releases that are installed into the cache, with their own Python and torch if needed."""

    def installs(release: Environment, host: Platform, ours: str) -> bool:
        python = ours if ours in release.pythons else release.pythons[0]
        options = () if release.with_requirements else ("--no-deps",)
        has_torch = python == ours or resolves(host, python, (f"torch=={torch_version()}", *NUMPY))
        return has_torch and resolves(host, python, tuple(release.requirements), *options)

    return lambda host, python: all(installs(release, host, python) for release in releases)


def exported_stack(backend: ExportedBackend) -> Check:
    requirements = (*backend.environment_in_cache(Spec(backend.name)).requirements, "torch")
    return lambda host, python: resolves(host, python, requirements, *with_core_ml_source(host))


def libtorch_for_burn(host: Platform, python: str) -> bool:
    return all(
        resolves(host, WHEEL_PYTHON, tuple(wheels_of(release.libtorch)), "--no-deps") for release in RELEASES.values()
    )


#: Each row's title, the package by which `missing_wheel` knows it, and its check.
ROWS: Sequence[tuple[str, str, Check]] = (
    ("`scripts/fuzz`", "torch", checkout),
    ("The package, with `libtorch`", "torch", package),
    ("`coreml`, `coreml@VERSION`", core_ml.PACKAGE, cached(*map(core_ml.environment_of, CORE_ML_RELEASES))),
    ("`ttnn`", ttnn.PACKAGE, cached(ttnn.environment_of(ttnn.PINNED), ttnn.environment_of(ttnn.OLDEST))),
    ("`torch-ttnn`", ttnn.PACKAGE, cached(ttnn.environment_of(ttnn.PINNED), torch_ttnn.ENVIRONMENT)),
    ("`coreai`", CoreAI.package, exported_stack(CoreAI())),
    ("`executorch`", ExecuTorch.package, exported_stack(ExecuTorch())),
    ("LibTorch for `burn`", "torch", libtorch_for_burn),
)


def cell(check: Check, host: Platform) -> str:
    pythons = [python for python in PYTHONS if check(host, python)]
    return "yes" if len(pythons) == len(PYTHONS) else ", ".join(pythons) or "no"


def main() -> int:
    lines = ["| | " + " | ".join(map(str, COLUMNS)) + " |", "|---" * (len(COLUMNS) + 1) + "|"]
    problems = []
    for title, name, check in ROWS:
        cells = {host: cell(check, host) for host in (*COLUMNS, *BETWEEN)}
        lines.append(f"| {title} | " + " | ".join(cells[host] for host in COLUMNS) + " |")
        for host, found in cells.items():
            if (found == "no") != bool(missing_wheel(name, host)):
                problems.append(f"{title} on {host}: the resolver says {found}, and wheels.py says the opposite")
            if found != cells[BETWEEN.get(host, host)]:
                problems.append(f"{title} on {host}: the resolver says {found}, so this needs a column of its own")
    table = "\n".join(lines)
    if table not in (environment.ROOT / "docs/backends.md").read_text(encoding="utf-8"):
        problems.append("docs/backends.md has another table")
    print(table, *problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InstallError as error:
        sys.exit(f"The resolver gave no answer: {error}")
