"""TT-NN's options and modes, and what it can express."""

from collections.abc import Mapping
from dataclasses import replace

from fuzz.backends.protocol import Arithmetic, Fault, Launch, Option, Program
from fuzz.backends.spec import Spec
from fuzz.backends.ttnn import installation
from fuzz.backends.ttnn.calls import stored_as
from fuzz.backends.ttnn.documented import float32_precision
from fuzz.backends.ttnn.lowering import ROWS
from fuzz.backends.ttnn.modes import Tenstorrent
from fuzz.backends.ttnn.rules import CONVENTIONS, RULES
from fuzz.backends.ttnn.sharding import STRATEGIES
from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.environments.python import published

_OPS = frozenset(ROWS)
_SIZES_NEAR_A_TILE = (1, 1, 1, 2, 2, 3, 5, 31, 32, 32, 33, 64)
_FEW_SIZES = (1, 2, 2, 3, 5, 32, 33)  # for the modes in which a new shape may need a new kernel compiled
_REUSE = 32  # this many runs take about as long as compiling their kernels, and cover most kinds of data


class TTNN(Tenstorrent):
    name = "ttnn"
    summary = "Tenstorrent's ttnn package, through from_torch and to_torch"
    rules = RULES
    conventions = CONVENTIONS
    as_documented: Mapping[str, str] = {"operands": "documented"}

    def options(self, spec: Spec) -> Mapping[str, Option]:
        device = self.device_options(spec)
        on_mock = spec.options.get("mode", device["mode"].default) == "mock"
        # `case` keeps each tensor's own dtype. Integers are always int32: `int32` only generates more of them.
        dtypes = ("case", "bfloat16", "float32", "int32", "bfloat8_b")
        return {
            "mode": device["mode"],
            "layout": Option(("tile", "row_major"), (4, 1) if on_mock else (6, 1), selects_code=True),
            "dtype": Option(dtypes, (6, 8, 0, 2, 1) if on_mock else (2, 1, 0, 2, 0)),
            "memory": Option(("dram", "l1", *STRATEGIES), (24, 5, 1, 1, 1) if on_mock else (36, 1, 1, 1, 1)),
            "arch": device["arch"],
            # A campaign keeps to the operands that each op documents. A user's own case runs as it is written.
            "operands": Option(("any", "documented"), () if on_mock else (0, 1)),
        }

    def ttnn_of(self, spec: Spec) -> installation.Installation:
        return installation.installation_of(spec.release)

    def releases(self) -> list[str]:
        return published(installation.PACKAGE, installation.OLDEST)

    def launch(self, spec: Spec) -> Launch:
        return self.launch_of(spec, "fuzz.backends.ttnn.start:Device")

    def profile(self, spec: Spec) -> Profile:
        return profile_for(spec.options["mode"], _OPS, spec.options["dtype"] == "int32")

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        arguments = (argument for step in case.steps for argument in (*step.args, *step.kwargs.values()))
        named = (argument.removeprefix("torch.") for argument in arguments if isinstance(argument, str))
        dtypes = ("float32", *(tensor.dtype for tensor in case.tensors.values()), *named)
        is_coarse = any(stored_as(dtype, spec.options).startswith("bfloat") for dtype in dtypes)
        return Arithmetic("bfloat16" if is_coarse else float32_precision(case, self.ttnn_of(spec).version), int_bits=32)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.ttnn.reproducer import test_source  # needs torch, which a declaration must not import

        return Program("python", test_source(fault))


def profile_for(mode: str, ops: frozenset[str], integers: bool) -> Profile:
    profile = Profile(
        ops=ops,
        dtypes=("int32",) * 8 + ("float32", "bool") if integers else ("float32",) * 24 + ("int32", "bool"),
        sizes=_SIZES_NEAR_A_TILE,
        max_rank=7,
        max_elements=8192,
        empty=0.12,
        patterns=0.05,
        padding=0.03,
        max_steps=4,  # a refusal ends a chain, and about one step in five is refused
        all_dtypes=("float32", "bfloat16", "int32", "bool"),
    )
    if mode == "mock":
        return profile
    # A new program has one step, so that few kernels are compiled. The campaign chains programs that it has run.
    dtypes = ("int32",) * 8 + ("float32",) if integers else ("float32",)
    return replace(
        profile,
        dtypes=dtypes,
        all_dtypes=("float32", "bfloat16", "int32"),
        sizes=_FEW_SIZES,
        max_rank=5,
        max_elements=4400,
        empty=0,
        patterns=0,
        padding=0,
        max_steps=1,
        reuse=_REUSE,
    )
