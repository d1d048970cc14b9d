"""How Core ML's failures are sorted, and a map of its source. Paths are under coremltools/converters/."""

from fuzz.backends.code import Code, Part
from fuzz.backends.coreml import stages
from fuzz.backends.messages import DIED, Failure
from fuzz.backends.protocol import Rule
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome

_REFUSAL = (
    r"(?i)\A.*(not (yet |currently )?(supported|implemented|handled)|unsupported|(not|n't) (yet )?support"
    r"|only support|supported only|(should|must) be one of|supports? only"
    r"|only .* supported|(only|is) available (in|from|for|since)"
    r"|requires? (iOS|minimum.deployment)|not available in opset|No available version"
    r"|(cannot|must not) be (dynamic|symbolic)"
    r"|must be const at compile|must be non-negative|is not defined for the current inputs)"
)
ANY_EXCEPTION = f"^(?!{DIED}$)"  # not a crash, whose message is a log that may hold unrelated warnings
_WEIGHTS = r"weight\w*|bias\w*|alpha|beta|gamma|mean|variance"
_RANK_CHECK, _MOST_AXES = r"_check_invalid_tensor_rank_block$", 5


def _has_six_axes(failure: Failure, case: Case) -> bool:
    from fuzz.eager.run import run_case  # needs torch, which a declaration must not import

    return any(len(array.shape) > _MOST_AXES for array in run_case(case).types.values())


RULES = (
    Rule(Outcome.SKIPPED, "mil/mil/program.py: at most five axes", function=_RANK_CHECK, when=_has_six_axes),
    Rule(
        Outcome.ERROR,
        "mil/mil/program.py: the same limit, broken only by a tensor that the converter made",
        function=_RANK_CHECK,
        symptom="makes more than five axes",
    ),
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
        unbound="^affine_grid_generator$",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/frontend/torch/ops.py, max_pool1d: binding the other outputs is a TODO, and MIL's max_pool has none",
        stage=stages.CONVERT,
        symptom="max_pool indices",
        unbound=r"^max_pool\dd_with_indices$",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/mil/ops/defs/iOS15/pool.py: max_pool has one output",
        stage=stages.CONVERT,
        symptom="adaptive_max_pool indices",
        unbound="^adaptive_max_pool",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "mil/mil/ops/defs/complex_dialect_ops.py: only these ops, and those that the frontend splits, take complex",
        function="validate_inputs$",
        symptom="complex operand",
        message=r"but got .*\bcomplex\d",
        shared=True,
    ),
    Rule(Outcome.ERROR, "the words of Python, torch or NumPy, with which coremltools refuses nothing", foreign=True),
    Rule(Outcome.UNSUPPORTED, "mil/frontend/torch/ops.py: a use that a converter lacks", type="^NotImplementedError$"),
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
        stage=ANY_EXCEPTION,
        message=_REFUSAL,
    ),
)

#: Functions that read a node's operands, or that lower nodes which are not the user's ops.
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
