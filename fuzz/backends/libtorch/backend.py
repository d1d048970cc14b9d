"""LibTorch needs nothing but torch."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from fuzz.backends.protocol import (
    FORMAT_3,
    Ability,
    Arithmetic,
    Backend,
    Fault,
    Launch,
    Option,
    Program,
    Status,
    python_worker,
)
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import REAL_DTYPES
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence
from fuzz.case.profile import Profile
from fuzz.environments.python import installed_version, missing_trace


class LibTorch(Backend):
    name = "libtorch"
    summary = "forward and backward through TorchScript's C++ executor"
    as_shipped = MappingProxyType({"inlining": "on"})

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return {"inlining": Option(())}  # with any value, autodiff subgraphs are inlined, as torch does by default

    def status(self, spec: Spec) -> Status:
        version = (installed_version("torch") or "").partition("+")[0]
        if spec.release not in (None, version):
            return Status(False, advice=f"it is the torch that is installed ({version}); install fuzz beside another")
        if problem := missing_trace():
            return Status(False, version, advice=f"{problem}; install fuzz beside an earlier torch")
        return Status(True, version, Evidence.NATIVE)

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        return FORMAT_3

    def launch(self, spec: Spec) -> Launch:
        command = python_worker("fuzz.backends.libtorch.worker:Executor")
        return Launch(command, lifetime=2000, forks=True, shared=True, shares_torch=True)

    def profile(self, spec: Spec) -> Profile:
        dtypes = ("float32",) * 30 + ("int64", "bool")
        plain = Profile(dtypes=dtypes, gradients=1, empty=0.02, patterns=0.2, all_dtypes=REAL_DTYPES)
        return replace(plain, layouts=0.1, channels_last=0.03, names=0.02, modules=0.02)

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        return Arithmetic.of_own_dtypes(case)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.libtorch.reproducer import script  # needs torch, which a declaration must not import

        return Program("python", script(fault.case))
