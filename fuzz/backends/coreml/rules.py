"""How Core ML's failures are sorted, and a map of its source. Paths are under coremltools/converters/."""

import re

from fuzz.backends.code import Code, Part
from fuzz.backends.coreml import stages
from fuzz.backends.messages import Failure
from fuzz.backends.protocol import Rule
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome

_REFUSAL = (
    r"(?i)\A.*(not (yet |currently )?(supported|implemented|handled)|unsupported|(not|n't) (yet )?support"
    r"|only support|supported only|(should|must) be one of|supports? only"
    r"|only .* (is|are) (currently )?supported|(only|is) available (in|from|for|since)"
    r"|requires? (iOS|minimum.deployment)|not available in opset|No available version|cannot be dynamic"
    r"|must be const at compile|must be non-negative|is not defined for the current inputs)"
)
_WEIGHTS = r"weight\w*|bias\w*|alpha|beta|gamma|mean|variance"


def _grid_is_used_otherwise(failure: Failure, case: Case) -> bool:
    grids = {name for step in case.steps if step.name == "affine_grid_generator" for name in step.outs}
    others = (name for step in case.steps if not step.name.startswith("grid_sampler") for name in step.operands)
    return not grids.isdisjoint([*others, *case.outputs])


def _asks_for_pool_indices(failure: Failure, case: Case) -> bool:
    """A failure while the pool itself is lowered has nothing to do with its indices."""
    in_pool = any("max_pool" in frame.function for frame in failure.frames)
    return not in_pool and any(step.name.startswith("max_pool") and len(step.outs) > 1 for step in case.steps)


def _uses_adaptive_pool_indices(failure: Failure, case: Case) -> bool:
    indices = {name for step in case.steps if step.name.startswith("adaptive_max_pool") for name in step.outs[1:]}
    return not indices.isdisjoint([*(name for step in case.steps for name in step.operands), *case.outputs])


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
    Rule(
        Outcome.UNSUPPORTED,
        "mil/frontend/torch/ops.py, affine_grid_generator: it is lowered only together with grid_sampler",
        stage=stages.CONVERT,
        symptom="affine_grid outside grid_sample",
        when=_grid_is_used_otherwise,
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/frontend/torch/ops.py, max_pool1d: binding the other outputs is a TODO, and MIL's max_pool has none",
        stage=stages.CONVERT,
        symptom="max_pool indices",
        when=_asks_for_pool_indices,
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/mil/ops/defs/iOS15/pool.py: max_pool has one output",
        stage=stages.CONVERT,
        symptom="adaptive_max_pool indices",
        when=_uses_adaptive_pool_indices,
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/mil/ops/defs/complex_dialect_ops.py: only these ops, and those that the frontend splits, take complex",
        function="validate_inputs$",
        symptom="complex operand",
        when=lambda failure, case: bool(re.search(r"but got .*\bcomplex\d", failure.message)),
    ),
    Rule(Outcome.UNSUPPORTED, "mil/frontend/torch/ops.py: a use that a converter lacks", type="^NotImplementedError$"),
    Rule(Outcome.ERROR, "Python's own words, which refuse nothing", type="^TypeError$", message="unsupported operand"),
    Rule(Outcome.ERROR, "mil/mil/passes: a pass may always leave the graph as it is", stage=f"^{stages.OPTIMISE}$"),
    Rule(
        Outcome.ERROR,
        "mil/mil/ops/defs: a MIL op rejects values or a rank that the converter chose",
        file="/mil/ops/defs/",
        message=r"unsupported values|\brank \d",
    ),
    Rule(
        Outcome.ERROR,
        "mil/mil/input_type.py: a MIL op needs a constant, not a weight, where the converter put an op of its own",
        message=rf"Input (?!({_WEIGHTS}) )\w+ must be const at compile time.*'[a-z_]+_\d+'\)$",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/frontend/torch/ops.py and the op definitions: a use that they refuse by name",
        message=_REFUSAL,
    ),
)

#: What reads a node's operands, or lowers the nodes that are no op of the user's.
_FRONTEND_HELPERS = (
    "convert_nodes|convert_single_node|_all_outputs_present|_get_inputs|_get_kwinputs|_get_bindings|_list_select"
    "|constant|_construct_constant|listconstruct|tupleconstruct|_array_construct|promote_input_dtypes|_promoted_var"
    "|is_current_opset_version_compatible_with|pymil_value_at|get_output_names|Const"
)

CODE = Code(
    "coremltools",
    {
        Part.HELPER: rf"/mil/mil/(?!ops/defs/|passes/defs/)|:({_FRONTEND_HELPERS})\b|:.*(__init__|default_inputs)$",
        Part.LOWERING: r"/frontend/(_utils|torch/(ops|quantization_ops))\.py:",
        Part.DEFINITION: r"/mil/ops/defs/|/dialect_ops\.py:",
        Part.PASS: r"/passes/|_passes/",
    },
    checks={
        "mixed dtypes": "must have the same data type|should share the same data type",
        "rejects dtype": "expects tensor or scalar of dtype",
        "argument count": r"got \d+ input\(s\), expected",
        "still in use": "(?i)cannot delete op",
        "symbolic shape": r"Cannot add const \[",
        "changed type": "doesn't have compatible subtype",
    },
    folding=frozenset({"const_elimination"}),
)
