"""How ExecuTorch's failures are sorted. Paths are in its repository."""

from dataclasses import replace

from fuzz.backends.coreml import rules as core_ml
from fuzz.backends.coreml.stages import CONVERT
from fuzz.backends.executorch import stages
from fuzz.backends.messages import Failure
from fuzz.backends.protocol import Rule
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome


def _has_strides(failure: Failure, case: Case) -> bool:
    """Without that, any layout that ExecuTorch refuses is one that it chose itself."""
    return case.has_strides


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
        "exir/emit/_emitter.py, _emit_control_flow: a higher-order op that it has no instructions for",
        message=r"Unsupported control flow operator",
        symptom="control flow",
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
        Outcome.SKIPPED,
        "extension/pybindings/pybindings.cpp: an input is contiguous, or channels-last with four axes",
        message=r"should be contiguous or channels-last",
        when=_has_strides,
    ),
    Rule(
        Outcome.SKIPPED,
        "exir/tensor.py, dim_order_from_stride: no tensor has a stride of 0",
        message=r"0 in strides is not supported",
        when=lambda failure, case: any(0 in (tensor.strides or ()) for tensor in case.tensors.values()),
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "runtime/core/exec_aten/util/tensor_util.h: a kernel says which dim orders it takes, and if they must be equal",
        message=r"\A.*(have different dim orders|Expected tensor to have .* dim order|\(is_contiguous_dim_order\()",
        when=_has_strides,
        symptom="dim order",
        shared=True,
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "kernels/portable/cpu: a use that a kernel refuses by name",
        stage=f"^{stages.PORTABLE}$",
        message=r"(?i)\A.*(not (yet |currently )?(supported|implemented)|unsupported|only (.* )?support)",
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
