"""torch's decompositions, in three precisions, with a fault injected on request."""

from collections.abc import Mapping
from dataclasses import replace

from fuzz.backends.protocol import (
    Ability,
    Arithmetic,
    Backend,
    Convention,
    Difference,
    Launch,
    Option,
    Status,
    python_worker,
)
from fuzz.backends.quantising import QUANTISE, quantise_option, scheme_in, to_quantise
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import REAL_DTYPES, kind
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.case.profile import Profile
from fuzz.environments.python import installed_version

DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def _share_to_quantise(options: Mapping[str, str]) -> float:
    """torch's quantised ops give float32, and have no gradient."""
    is_plain = options.get("gradients", "no") == "no" and options.get("fault", "none") == "none"
    return 0.15 if is_plain and options["precision"] == "fp32" else 0


_QUANTISE = quantise_option(_share_to_quantise)


def _own_precision(difference: Difference) -> bool:
    return kind(difference.expected.dtype) == kind(difference.actual.dtype) == "float"


class Control(Backend):
    name = "control"
    summary = "torch's own decompositions: for measuring false alarms and blindness, not for finding bugs"
    by_default = False
    is_control = True
    conventions = (Convention(Outcome.DTYPE, "floats have the chosen precision", "the option", _own_precision),)

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return {
            "precision": Option(tuple(DTYPES), (1, 1, 1)),
            "gradients": Option(("no", "yes")),  # which kind of case to generate
            "fault": Option(
                ("none", "scale", "element", "axis", "backward", "forget", "raise", "crash", "hang", "memory")
            ),
            QUANTISE: _QUANTISE,
            "op": Option(()),  # the op that has the fault, such as `tanh`
            "size": Option(("0.01", "0.1")),  # the relative size of a fault in values
        }

    def status(self, spec: Spec) -> Status:
        if spec.release:
            return Status(False, advice="it has no other releases")
        return Status(True, (installed_version("torch") or "").partition("+")[0], Evidence.NATIVE)

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        return frozenset(Ability)

    def launch(self, spec: Spec) -> Launch:
        command = python_worker("fuzz.backends.control.worker:Decomposed")
        timeout = 2 if spec.options["fault"] == "hang" else 30
        return Launch(command, timeout=timeout, memory=2**31, forks=True, shared=True, shares_torch=True)

    def profile(self, spec: Spec) -> Profile:
        plain = Profile(empty=0.02, special=0.03, spare=0.1, pack=8, further_inputs=1, all_dtypes=REAL_DTYPES)
        plain = replace(plain, layouts=0.1, channels_last=0.03, names=0.05, modules=0.05, packed_sequences=0.01)
        if scheme := scheme_in(spec.options):
            return to_quantise(plain, scheme)
        if spec.options["gradients"] == "yes":
            return replace(plain, gradients=1)
        complex_share = 0.1 if spec.options["precision"] == "fp32" else 0.0  # torch has no 16-bit FFT on a CPU
        plain = replace(plain, control_flow=0.04)
        return replace(
            plain, flexible=0.15, constants=0.1, state=0.05, complex=complex_share, wide=0.02, half=0.08, extreme=0.1
        )

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        precision = spec.options["precision"]
        return Arithmetic.of_own_dtypes(case) if precision == "fp32" else Arithmetic(DTYPES[precision])

    def trivial_case(self, spec: Spec) -> Case:
        """Has no steps, so that it passes whichever op has the fault."""
        return Case(super().trivial_case(spec).tensors, [], ["x"])
