"""Burn: its options and releases, and what it does differently by design. Sources are in the burn-tensor crate."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace

from fuzz.backends.burn import install
from fuzz.backends.burn.adapter import adapter_status
from fuzz.backends.burn.lowering import rows_for
from fuzz.backends.burn.program import MAX_RANK
from fuzz.backends.burn.releases import RELEASES, UNFUSED, release_for
from fuzz.backends.burn.reproducer import main_source
from fuzz.backends.protocol import (
    Arithmetic,
    Backend,
    Convention,
    Difference,
    Fault,
    Launch,
    Option,
    Program,
    Rule,
    Status,
    python_worker,
)
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.case.profile import Profile

_LIBRARY_PATH = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
_WORKER = "fuzz.backends.burn.worker:Crate"
_DEVICES = ("libtorch", "rust", "wgpu")
#: A kernel is compiled for each vector width, which follows from the sizes, and fusion looks only at which sizes
#: are equal. So a few sizes, on both sides of the width 4, save compiling and make equal axes common.
_WGPU_SIZES = (1, 2, 3, 4, 4, 4, 8)


def _no_rank_0(difference: Difference) -> bool:
    return (difference.expected.shape, difference.actual.shape) == ([], [1])


def _backends_own_storage(difference: Difference) -> bool:
    return kind(difference.expected.dtype) != "float" and kind(difference.actual.dtype) == "int"


class Burn(Backend):
    name = "burn"
    summary = "Burn's Tensor API with autodiff, on LibTorch, its own Rust backend or Wgpu"
    rules = (
        Rule(Outcome.UNSUPPORTED, "src/tensor/api/check.rs: a stated restriction", stage="^check$"),
        Rule(
            Outcome.GRADIENT,
            "src/tensor/api/autodiff.rs, backward: it panics if no op has kept the tensor in the graph",
            message="backward requires a tracked",
            symptom="missing",
        ),
        Rule(
            Outcome.UNSUPPORTED,
            "a panic that says so",
            type="panic",
            message=r"(?i)\A.*(not (yet )?(implemented|supported)|unimplemented|unsupported"
            r"|(does ?n[o']t|only) supports?)",
        ),
    )
    conventions = (
        Convention(
            Outcome.SHAPE,
            "there is no rank 0: a scalar has the shape [1]",
            "src/tensor/api/numeric.rs, sum",
            _no_rank_0,
        ),
        Convention(
            Outcome.DTYPE, "a backend picks its int and bool storage", "the Backend trait", _backends_own_storage
        ),
    )

    def options(self, spec: Spec) -> Mapping[str, Option]:
        """Wgpu is a separate build, so it runs only when it is named, and the reducer then tries no other device."""
        operands = Option(("move", "clone"), (4, 1))
        if spec.options.get("device") != "wgpu":
            return {"device": Option(_DEVICES, (3, 1, 0), selects_code=True), "operands": operands}
        fusion = Option(("on", "off"), (3, 1), selects_code=True)
        return {"device": Option(_DEVICES, selects_code=True), "operands": operands, "fusion": fusion}

    def status(self, spec: Spec) -> Status:
        release = release_for(spec)
        if not install.is_installed(release):
            wanted = Spec(self.name, spec.release, {"device": "wgpu"} if release.wgpu else {})
            steps = [install.missing_tool(release), f"run `fuzz backends --install {wanted}`"]
            return Status(False, release.version, advice=", then ".join(filter(None, steps)))
        if release.wgpu:
            return adapter_status(install.built_library(release), release.version)
        return Status(True, release.version, Evidence.NATIVE)

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        install.install(release_for(spec), say)

    def releases(self) -> list[str]:
        return list(reversed(RELEASES))

    def launch(self, spec: Spec) -> Launch:
        release = release_for(spec)
        command = python_worker(_WORKER, str(install.built_library(release)), str(release.minor))
        if release.wgpu:
            variables = [("LP_NUM_THREADS", "1")]
            if spec.options["fusion"] == "off":
                variables.append(UNFUSED)
            return Launch(command, tuple(variables), 60, lifetime=2000, forks=True, shared=True, polls=True)
        libraries = str(install.libtorch_folder(release.libtorch) / "lib")
        environment = ((_LIBRARY_PATH, libraries), ("RAYON_NUM_THREADS", "1"))
        return Launch(command, environment, 10, lifetime=5000, forks=True, shared=True)

    def profile(self, spec: Spec) -> Profile:
        release = release_for(spec)
        ops, dtypes = frozenset(rows_for(release.minor)), ("float32",) * 20 + ("int64", "int64", "bool")
        profile = Profile(ops, dtypes, max_rank=MAX_RANK, empty=0.03, gradients=0.75, patterns=0.15, max_steps=7)
        if not release.wgpu:
            return profile
        # Autodiff is the same code as on the CPU, where a case costs a hundredth as much.
        return replace(profile, sizes=_WGPU_SIZES, empty=0.01, gradients=0.3)

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        """WGSL lets a driver's `sin`, `cos` and `atan` be off by 2**-11, which is as coarse as TF32."""
        return Arithmetic("tfloat32" if release_for(spec).wgpu else "float32", int_bits=32)

    def reproducer(self, fault: Fault) -> Program:
        return Program("rust", main_source(fault, release_for(fault.spec)))
