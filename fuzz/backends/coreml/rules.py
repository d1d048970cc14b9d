"""How Core ML's failures are sorted. Sources are under coremltools/converters/."""

from fuzz.backends.protocol import Rule
from fuzz.case.outcomes import Outcome

RULES = (
    Rule(Outcome.SKIPPED, "mil/mil/program.py: at most five axes", function=r"_check_invalid_tensor_rank_block$"),
    Rule(Outcome.SKIPPED, "mil/mil/program.py: no rank-0 input", function=r"^Placeholder\.", message="Rank-0"),
    Rule(Outcome.UNCHECKED, "a build from source has no native library", message="BlobWriter not loaded"),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/frontend/torch/ops.py and internal_graph.py: an op that is not in the registry",
        type="^NotImplementedError$",
        function=r"\.(convert_single_node|from_exir_node)$",
        symptom="no converter",
    ),
    Rule(Outcome.UNSUPPORTED, "mil/frontend/torch/ops.py: a use that a converter lacks", type="^NotImplementedError$"),
    Rule(
        Outcome.ERROR,
        "mil/mil/ops/defs: a MIL op rejects values that the converter gave it",
        message="unsupported values",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/frontend/torch/ops.py and the op definitions: a use that they refuse by name",
        message=r"(?i)\A.*(not (yet |currently )?(supported|implemented|handled)|unsupported|(not|n't) (yet )?support"
        r"|only support|supported only|(should|must) be one of|supports? only"
        r"|only .* (is|are) (currently )?supported|(only|is) available (in|from|for|since)"
        r"|requires? (iOS|minimum.deployment)|not available in opset|cannot be dynamic|must be const at compile)",
    ),
)
