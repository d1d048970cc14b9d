"""Burn: its options and releases, and what it does differently by design. Sources are in the burn-tensor crate."""

import sys
from collections.abc import Callable, Mapping

from fuzz.backends.burn import install
from fuzz.backends.burn.lowering import rows_for
from fuzz.backends.burn.program import MAX_RANK
from fuzz.backends.burn.releases import RELEASES, find_release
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


def _no_rank_0(difference: Difference) -> bool:
    return (difference.expected.shape, difference.actual.shape) == ([], [1])


def _backends_own_storage(difference: Difference) -> bool:
    return kind(difference.expected.dtype) != "float" and kind(difference.actual.dtype) == "int"


class Burn(Backend):
    name = "burn"
    summary = "Burn's Tensor API with autodiff, on LibTorch or on its own Rust backend"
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
        return {
            "device": Option(("libtorch", "rust"), (3, 1), selects_code=True),
            "operands": Option(("move", "clone"), (4, 1)),
        }

    def status(self, spec: Spec) -> Status:
        release = find_release(spec.release)
        if install.is_installed(release):
            return Status(True, release.version, Evidence.NATIVE)
        command = f"run `fuzz backends --install {Spec(self.name, spec.release)}`"
        return Status(False, release.version, advice=", then ".join(filter(None, [install.missing_tool(), command])))

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        install.install(find_release(spec.release), say)

    def releases(self) -> list[str]:
        return list(reversed(RELEASES))

    def launch(self, spec: Spec) -> Launch:
        release = find_release(spec.release)
        command = python_worker(
            "fuzz.backends.burn.worker:Crate", str(install.built_library(release)), str(release.minor)
        )
        libraries = str(install.libtorch_folder(release.libtorch) / "lib")
        return Launch(command, ((_LIBRARY_PATH, libraries), ("RAYON_NUM_THREADS", "1")), 10, lifetime=5000, forks=True)

    def profile(self, spec: Spec) -> Profile:
        ops = frozenset(rows_for(find_release(spec.release).minor))
        dtypes = ("float32",) * 20 + ("int64", "int64", "bool")
        return Profile(ops, dtypes, max_rank=MAX_RANK, empty=0.03, gradients=0.75, patterns=0.15, max_steps=7)

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        return Arithmetic(int_bits=32)

    def reproducer(self, fault: Fault) -> Program:
        return Program("rust", main_source(fault, find_release(fault.spec.release)))
