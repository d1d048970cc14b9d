"""How ExecuTorch's failures are sorted. Paths are in its repository."""

from dataclasses import replace

from fuzz.backends.coreml import rules as core_ml
from fuzz.backends.coreml.stages import CONVERT
from fuzz.backends.executorch import stages
from fuzz.backends.protocol import Rule
from fuzz.case.outcomes import Outcome

_OWN = (
    Rule(
        Outcome.UNSUPPORTED,
        "runtime/executor/method.cpp: an op for which no kernel is registered",
        message=r"Missing operator",
        symptom="no kernel",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "exir/verification/verifier.py: an op outside the Core ATen set",
        message=r"is not in Core ATen opset|is not Aten Canonical",
        symptom="not core ATen",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "exir/passes/__init__.py, ToOutVarPass: an op that has no variant with an output argument",
        message=r"Missing out variants",
        symptom="no out variant",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "exir/dialects/edge/edge.yaml: the dtypes that each edge op takes",
        message=r"taking Tensor inputs with mismatched dtypes",
        symptom="edge dtypes",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "runtime/core/exec_aten/util/scalar_type_util.h: a dtype for which the kernel is not built",
        message=r"Unhandled dtype",
        symptom="kernel dtypes",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "kernels/portable/cpu: a use that a kernel refuses by name",
        stage=f"^{stages.PORTABLE}$",
        message=r"(?i)\A.*(not (yet |currently )?(supported|implemented)|unsupported|only supports?)",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "kernels/portable/cpu/util/kernel_ops_util.cpp: the ranks and arguments that convolutions, pools and pads take",
        function="^kernel_ops_util$",
        message=r"\ACheck failed .*: (Expect |.* must be )",
    ),
)

#: Core ML's rules for the conversion stage apply to the Core ML delegate too.
RULES = (
    *_OWN,
    *(
        replace(rule, stage=f"^{stages.COREML}$")
        for rule in core_ml.RULES
        if rule.stage in ("", CONVERT, core_ml.ANY_EXCEPTION)
    ),
)
