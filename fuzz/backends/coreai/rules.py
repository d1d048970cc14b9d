"""How Core AI's failures are sorted, and a map of its converter's source."""

from fuzz.backends.code import Code, Part
from fuzz.backends.protocol import Rule
from fuzz.case.outcomes import Outcome

RULES = (
    Rule(
        Outcome.UNSUPPORTED,
        "coreai_torch/_validate.py and converter.py: an op that is not in the resolver",
        message=r"(?i)unsupported ATen op|contains non-decomposed ops|unable to handle call function op",
        symptom="no converter",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "coreai_torch/_aten_to_core.py and _utils.py: a use that they refuse by name",
        type="^(ValueError|NotImplementedError)$",
        file=r"^coreai_torch/(_aten_to_core|_utils)\.py$",
        message=r"not (yet )?supported|[Oo]nly .*(support|works)|No .* is supported|requires 4D|expects query",
    ),
    Rule(
        Outcome.UNCHECKED,
        "The interpreter's KernelError.Kind: a dtype for which it has no kernel, which says nothing of a device",
        message=r"KernelError\.Kind\.unsupportedType",
    ),
)

CODE = Code(
    "coreai_torch",
    {
        Part.LOWERING: r"^coreai_torch/_aten_to_core\.py:",
        Part.HELPER: r"^coreai/|/(_debug_locations|_type_mapping)\.py:",
    },
    checks_late=True,
)
