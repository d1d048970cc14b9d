"""The mock, the simulator and a card: the part of a declaration that every backend on ttnn shares."""

import functools
import os
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

from fuzz.backends.protocol import Backend, Launch, Option, Status, python_worker
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.ttnn import installation
from fuzz.backends.ttnn.cards import visible_cards
from fuzz.backends.ttnn.mock import mock_environment
from fuzz.backends.ttnn.simulator import install_simulator
from fuzz.environments.installed import known_conflicts
from fuzz.environments.wheels import missing_wheel

MOCK_CAVEAT = "device values were not checked"
SIMULATOR_SWITCHES = {"TT_METAL_SLOW_DISPATCH_MODE": "1", "TT_METAL_DISABLE_SFPLOADMACRO": "1"}
SIMULATOR_CAVEAT = "the simulator needs TT_METAL_DISABLE_SFPLOADMACRO=1, which selects other kernels than a card runs"
L1_SMALL = 32768  # bytes of each core that convolutions and pools keep their tables in

_QUIET = {
    "TT_LOGGER_LEVEL": "off",
    "LOGURU_LEVEL": "ERROR",
    "TT_METAL_INSPECTOR": "0",
    "TT_METAL_DISABLE_BACKTRACE": "1",
    "TT_METAL_SHM_TRACKING_DISABLED": "1",  # statistics in shared memory, which would outlive the worker
    "OMPI_MCA_btl": "self",  # Open MPI's shared-memory transport would leave a segment behind at every crash
}


class Tenstorrent(Backend):
    recovery = "If this is a card, reset it with `tt-smi -r` before the next run."

    @abstractmethod
    def ttnn_of(self, spec: Spec) -> installation.Installation: ...

    def device_options(self, spec: Spec) -> dict[str, Option]:
        ttnn = self.ttnn_of(spec)
        simulated = installation.simulated_arches(ttnn)
        simulates = simulated and not installation.simulator_problem(ttnn, simulated[0], "")
        modes = Option(("simulator", "mock", "device") if simulates else ("mock", "simulator", "device"), local=True)
        mode, arches = spec.options.get("mode", modes.default), ("wormhole", "blackhole")
        if mode == "simulator":
            return {"mode": modes, "arch": Option(tuple(dict.fromkeys([*simulated, *installation.CHIPS])), local=True)}
        return {"mode": modes, "arch": Option(arches, (3, 1)) if mode == "mock" else Option(arches, local=True)}

    def status(self, spec: Spec) -> Status:
        ttnn, status = self.ttnn_of(spec), self._device_status(spec)
        is_beside_us = not ttnn.environment and ttnn.python == sys.executable
        conflicts = known_conflicts(installation.PACKAGE) if is_beside_us else ""
        return replace(status, caveat="; ".join(filter(None, [status.caveat, conflicts])))

    def _device_status(self, spec: Spec) -> Status:
        ttnn, mode, arch = self.ttnn_of(spec), spec.options["mode"], spec.options["arch"]
        if ttnn.environment and (problem := missing_wheel(installation.PACKAGE)):
            return Status(False, advice=problem)
        if ttnn.environment and not ttnn.environment.installed:
            return Status(False, ttnn.version, advice=self.install_advice(spec))
        if mode == "mock":
            chip = (installation.simulated_arches(ttnn) or [*installation.CHIPS])[0]
            problem = installation.simulator_problem(ttnn, chip, self.install_advice(spec, mode="simulator"))
            return Status(True, ttnn.version, mode, f"To check values: {problem or 'use mode=simulator'}.", MOCK_CAVEAT)
        if mode == "simulator":
            problem = installation.simulator_problem(ttnn, arch, self.install_advice(spec, mode=mode, arch=arch))
            return Status(not problem, ttnn.version, mode, problem, SIMULATOR_CAVEAT)
        try:
            cards = visible_cards()
        except BackendError as error:
            return Status(False, ttnn.version, mode, str(error), max_jobs=0)
        problem = installation.compiler_problem(ttnn)
        return Status(not problem, ttnn.version, mode, problem, max_jobs=len(cards))

    def install_advice(self, spec: Spec, **options: str) -> str:
        return f"run `fuzz backends --install {Spec(self.name, spec.release, options)}`"

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        ttnn = self.ttnn_of(spec)
        if ttnn.environment:
            if problem := missing_wheel(installation.PACKAGE):
                raise BackendError(problem)
            ttnn.environment.install(say)
        if spec.options.get("mode") == "simulator" and not os.environ.get(installation.SIMULATOR):
            install_simulator(ttnn, spec.options.get("arch", next(iter(installation.CHIPS))), say)

    def launch_of(self, spec: Spec, worker: str, *folders: str) -> Launch:
        """`folders` have the packages that the worker needs beside ttnn."""
        return _launch(self.ttnn_of(spec), spec.options["mode"], spec.options["arch"], worker, folders)


@functools.cache
def _launch(ttnn: installation.Installation, mode: str, arch: str, worker: str, folders: tuple[str, ...]) -> Launch:
    variables = dict(_QUIET)
    if paths := [*([str(ttnn.environment.folder)] if ttnn.environment else ()), *folders]:
        variables["PYTHONPATH"] = os.pathsep.join(paths)
    if ttnn.environment:  # outside a site-packages folder, ttnn takes itself for a checkout and misses its own files
        variables["TT_METAL_RUNTIME_ROOT"] = os.environ.get("TT_METAL_RUNTIME_ROOT", str(ttnn.root))
    compiles_nothing = mode == "mock" and bool(installation.compiler_problem(ttnn))
    if mode == "mock":
        variables |= mock_environment(ttnn.folder / "mock", ttnn.root, arch, not compiles_nothing)
    else:
        variables["TT_METAL_CACHE"] = os.environ.get("TT_METAL_CACHE", str(ttnn.folder / mode))
    if mode == "simulator":
        variables |= SIMULATOR_SWITCHES
        variables[installation.SIMULATOR] = os.environ.get(installation.SIMULATOR) or str(ttnn.own_simulator(arch))
        if ttnn.own_runtime.exists():
            variables["TT_METAL_RUNTIME_ROOT"] = str(ttnn.own_runtime)
    command = python_worker(worker, mode, python=ttnn.python)
    return Launch(
        command,
        tuple(variables.items()),
        20 if compiles_nothing else 240,
        lifetime=2000,
        forks=mode != "device",
        shared=True,  # tt-metal lets several processes use one cache of kernels
        shares_torch=not paths and ttnn.python == sys.executable,
    )
