"""TT-NN's options and modes, and what it can express."""

import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from fuzz.backends.protocol import Arithmetic, Backend, Fault, Launch, Option, Program, Status, python_worker
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.ttnn import installation as found
from fuzz.backends.ttnn.calls import stored_as
from fuzz.backends.ttnn.cards import visible_cards
from fuzz.backends.ttnn.documented import in_full_float32
from fuzz.backends.ttnn.lowering import ROWS
from fuzz.backends.ttnn.mock import mock_environment
from fuzz.backends.ttnn.rules import CONVENTIONS, RULES
from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.environments.cache import cache_folder
from fuzz.environments.python import published

MOCK_CAVEAT = "device values were not checked"

_QUIET = {
    "TT_LOGGER_LEVEL": "off",
    "LOGURU_LEVEL": "ERROR",
    "TT_METAL_INSPECTOR": "0",
    "TT_METAL_DISABLE_BACKTRACE": "1",
    "TT_METAL_SHM_TRACKING_DISABLED": "1",  # statistics in shared memory, which would outlive the worker
    "OMPI_MCA_btl": "self",  # Open MPI's shared-memory transport would leave a segment behind at every crash
}
_AROUND_THE_TILE = (1, 1, 1, 2, 2, 3, 5, 31, 32, 32, 33, 64)
_FEW_SIZES = (1, 2, 2, 3, 5, 32, 33)  # where a new shape may cost a kernel
_REUSE = 64  # a run on compiled kernels takes about a hundredth of the time of compiling them


class TTNN(Backend):
    name = "ttnn"
    summary = "Tenstorrent's ttnn package, through from_torch and to_torch"
    rules = RULES
    conventions = CONVENTIONS
    recovery = "If this is a card, reset it with `tt-smi -r` before the next run."

    def options(self, spec: Spec) -> Mapping[str, Option]:
        simulates = "TT_METAL_SIMULATOR" in os.environ and not found.simulator_problem(
            found.installation_of(spec.release)
        )
        modes = ("simulator", "mock", "device") if simulates else ("mock", "simulator", "device")
        mode = spec.options.get("mode", modes[0])
        arches = ("wormhole", "blackhole")[
            :: -1 if mode == "simulator" and found.simulated_arch() == "blackhole" else 1
        ]
        return {
            "mode": Option(modes, local=True),
            "layout": Option(("tile", "row_major"), (4, 1) if mode == "mock" else (8, 1), selects_code=True),
            # `case` keeps each tensor's own dtype. Integers are always int32: `int32` only generates more of them.
            "dtype": Option(("case", "bfloat16", "float32", "int32"), (3, 4, 0, 1)),
            "memory": Option(("dram", "l1"), (4, 1) if mode == "mock" else (30, 1)),
            "arch": Option(arches, (3, 1)) if mode == "mock" else Option(arches, local=True),
        }

    def status(self, spec: Spec) -> Status:
        installation, mode = found.installation_of(spec.release), spec.options["mode"]
        if installation.environment and not found.HAS_WHEEL:
            return Status(False, advice="ttnn has wheels for x86-64 Linux only; use such a machine")
        version = installation.version
        if installation.environment and not installation.environment.installed:
            return Status(False, version, advice=f"run `fuzz backends --install {Spec(self.name, spec.release)}`")
        if mode == "mock":
            advice = f"To check values: {found.simulator_problem(installation) or 'use mode=simulator'}."
            return Status(True, version, mode, advice, MOCK_CAVEAT)
        if mode == "simulator":
            problem = found.simulator_problem(installation)
            if not problem and spec.options["arch"] != found.simulated_arch():
                problem = f"the simulator is a {found.simulated_arch()}, not a {spec.options['arch']}"
            return Status(not problem, version, mode, problem)
        try:
            cards = visible_cards()
        except BackendError as error:
            return Status(False, version, mode, str(error), max_jobs=0)
        problem = found.compiler_problem(installation)
        return Status(not problem, version, mode, problem, max_jobs=len(cards))

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        if not found.HAS_WHEEL:
            raise BackendError("ttnn has wheels for x86-64 Linux only")
        if environment := found.installation_of(spec.release).environment:
            environment.install(say)

    def releases(self) -> list[str]:
        return published(found.PACKAGE, found.OLDEST)

    def launch(self, spec: Spec) -> Launch:
        return _launch(found.installation_of(spec.release), spec.options["mode"], spec.options["arch"])

    def profile(self, spec: Spec) -> Profile:
        integers = spec.options["dtype"] == "int32"
        profile = Profile(
            ops=frozenset(ROWS),
            dtypes=("int32",) * 8 + ("float32", "bool") if integers else ("float32",) * 24 + ("int32", "bool"),
            sizes=_AROUND_THE_TILE,
            max_rank=7,
            max_elements=8192,
            empty=0.12,
            patterns=0.05,
            padding=0.03,
            max_steps=4,  # a refusal ends a chain, and about one step in five is refused
        )
        if spec.options["mode"] == "mock":
            return profile
        # A new program is one step, which costs few kernels. The campaign makes chains of those that it has run.
        dtypes = ("int32",) * 8 + ("float32",) if integers else ("float32",)
        return replace(
            profile,
            dtypes=dtypes,
            sizes=_FEW_SIZES,
            max_rank=5,
            max_elements=4400,
            empty=0,
            patterns=0,
            padding=0,
            max_steps=1,
            reuse=_REUSE,
        )

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        made = (each for step in case.steps for each in (*step.args, *step.kwargs.values()) if isinstance(each, str))
        dtypes = ("float32", *(it.dtype for it in case.tensors.values()), *(it.removeprefix("torch.") for it in made))
        if "bfloat16" in {stored_as(dtype, spec.options) for dtype in dtypes}:
            return Arithmetic("bfloat16", int_bits=32)
        return Arithmetic("float32" if in_full_float32(case) else "tfloat32", int_bits=32)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.ttnn.reproducer import test_source  # needs torch, which a declaration must not import

        return Program("python", test_source(fault))


@functools.cache
def _launch(installation: found.Installation, mode: str, arch: str) -> Launch:
    place = hashlib.sha256(str(installation.root).encode()).hexdigest()[:8]
    folder = cache_folder("ttnn", f"{installation.version}-{place}")
    variables = dict(_QUIET)
    if installation.environment:
        variables["PYTHONPATH"] = str(installation.environment.folder)
    if mode == "mock":
        variables |= mock_environment(
            folder / "mock", installation.root, arch, not found.compiler_problem(installation)
        )
    else:
        variables["TT_METAL_CACHE"] = os.environ.get("TT_METAL_CACHE", str(folder / mode))
    if mode == "simulator":
        variables |= {"TT_METAL_SLOW_DISPATCH_MODE": "1", "TT_METAL_DISABLE_SFPLOADMACRO": "1"}
    command = python_worker("fuzz.backends.ttnn.start:Device", mode, python=installation.python)
    quick = mode == "mock" and "TT_METAL_RUNTIME_ROOT" in variables
    return Launch(command, tuple(variables.items()), 20 if quick else 240, lifetime=2000, forks=mode != "device")
