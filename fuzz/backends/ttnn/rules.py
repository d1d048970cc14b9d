"""How TT-NN's failures are sorted, and what it does differently by design. Sources are paths in tt-metal."""

from typing import Any

from fuzz.backends.messages import DIED, Failure
from fuzz.backends.protocol import Convention, Difference, Rule
from fuzz.backends.ttnn.calls import stored_as
from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome

VALIDATION = "validate"  # the stage of a check under ttnn/operations/
LISTED_LAYOUT = "listed layout"  # that of one which refuses only a layout, and one that the op's docs list


def _adds_no_matrix(failure: Failure, case: Case) -> bool:
    if failure.step is None or case.steps[failure.step].name != "addmm":
        return False
    added = case.tensors.get(case.steps[failure.step].operands[0])
    return added is None or len(added.shape) < 2


def _has_bool(failure: Failure, case: Case) -> bool:
    return any(tensor.dtype == "bool" for tensor in case.tensors.values())


def _shared(symptom: str, message: str, **more: Any) -> Rule:
    source = "ttnn/cpp/ttnn/operations: the same restriction in the checks of many ops"
    return Rule(Outcome.UNSUPPORTED, source, message, stage=VALIDATION, symptom=symptom, shared=True, **more)


_SHARED_REFUSALS = (
    _shared("no bool", r"\A.*(UINT8|Can only (tilize|work with))", when=_has_bool, trait="bool"),
    _shared("mixed dtypes", r"\A(Mixed dtype is not supported|All Tensors should have same dtypes)"),
    _shared("floats only", r"\A.*(does not support integer input|(got:?|for input .:) DataType::INT32)", trait="int"),
    _shared("tiles only", r"(?i)\A.*(must be (in )?til(e|ized)|to be in tile|non-tile layout|not support ROW_MAJOR)"),
    _shared("broadcast above rank 6", r"\ABroadcasting rule violation for rank >= 7"),
)

RULES = (
    Rule(
        Outcome.UNCHECKED,
        "ttsim, docs/sim_error_handling.md",
        stage=DIED,
        message="UnsupportedFunctionality|UnimplementedFunctionality|UntestedFunctionality|MissingSpecification",
    ),
    Rule(
        Outcome.UNCHECKED,
        "ttsim, `ttsim_error`: a fault of the simulator or its set-up, where UndefinedBehavior is the program's",
        stage=DIED,
        message=r"\] ERROR: (AssertionFailure|SystemError|ConfigurationError): ",
    ),
    Rule(
        Outcome.UNCHECKED,
        "nanobind: no overload takes our arguments",
        type="^TypeError$",
        message="incompatible function arguments",
    ),
    Rule(
        Outcome.SKIPPED,
        "tt_metal/impl/allocator and program: the chip's memory is finite",
        message=r"Out of Memory|beyond max L1 size|clash with L1 buffers",
    ),
    Rule(Outcome.ERROR, "tt_metal/jit_build: a kernel that does not compile", message="Failed to generate binaries"),
    Rule(
        Outcome.UNSUPPORTED,
        "ttnn/cpp/ttnn/operations/matmul/matmul_nanobind.cpp, addmm: input_tensor needs the shape of the result",
        file="/shape_base",
        message=r"index out of range\. \d+ not in \[-\d+, [01]\)",  # of a shape with fewer than two axes
        symptom="addmm needs a matrix to add",
        when=_adds_no_matrix,
    ),
    Rule(
        Outcome.ERROR,
        "ttnn/cpp/ttnn/operations/data_movement: it rejects a shape that the op which was called chose for it",
        stage=VALIDATION,
        file="/data_movement/(reshape|tilize|untilize)",
        message=r"(?i)\A.*(shape|volume)",
    ),
    Rule(
        Outcome.UNSUPPORTED,
        "tt_metal/impl/tensor/spec: an op that tilizes keeps its operand's shards, which must then be whole tiles",
        message=r"\APhysical shard shape .* must be tile",
        symptom="shards of whole tiles",
        shared=True,
    ),
    Rule(Outcome.ERROR, "the table in the op's docstring", stage=LISTED_LAYOUT, symptom="refuses a documented layout"),
    *_SHARED_REFUSALS,
    Rule(Outcome.UNSUPPORTED, "ttnn/cpp/ttnn/operations: a check that states a restriction", stage=VALIDATION),
    Rule(
        Outcome.UNSUPPORTED,
        "a message that says so",
        stage="run",
        message=r"(?i)\A.*(not (yet |currently )?supported|unsupported|only supports?|not implemented)",
    ),
)

_INDICES = frozenset({"argmax", "topk", "sort"})
_SETS_DTYPE = frozenset({"to", "_to_copy", "zeros", "ones", "full", "arange", "zeros_like", "ones_like", "full_like"})


def _stored(difference: Difference) -> bool:
    expected = difference.expected.dtype
    return expected == "bool" or difference.actual.dtype in _as_read(stored_as(expected, difference.options))


def _as_read(stored: str) -> set[str]:
    return {"float32", "bfloat16"} if stored == "bfloat8_b" else {stored}


def _dtypes_upstream(difference: Difference) -> set[str]:
    """The dtypes that the value's operands can have in TT-NN, back to the nearest leaf or cast."""
    case, found, names = difference.case, set(), [difference.name]
    for name in names:
        step = case.producer(name)
        if step is None or name != difference.name:
            found |= _as_read(stored_as(difference.types[name].dtype, difference.options))
        if step and step.name.endswith("_pool2d"):
            found.add("bfloat16")
        if step and step.name in _INDICES:
            found |= {"uint16", "uint32"}
        if step and (step.name not in _SETS_DTYPE or difference.types[name].dtype == "bool"):
            names += [operand for operand in step.operands if operand not in names]
    return found


def _inherited(difference: Difference) -> bool:
    """Whether the dtype comes from an operand. `to_torch` converts unsigned integers to the next signed type."""
    upstream = _dtypes_upstream(difference)
    unsigned = kind(difference.actual.dtype) == "int" and not upstream.isdisjoint({"uint16", "uint32"})
    return unsigned or difference.actual.dtype in upstream


CONVENTIONS = (
    Convention(
        Outcome.DTYPE,
        "there is no bool, float16 is bfloat16, and integers are int32",
        "ttnn/ttnn/operations/core.py",
        _stored,
    ),
    Convention(
        Outcome.DTYPE,
        "a result keeps an operand's dtype, a comparison's too; indices are unsigned, and a pool gives bfloat16",
        "ttnn/cpp/ttnn/operations/eltwise/binary/binary_nanobind.cpp, reduction/argmax/argmax_nanobind.cpp",
        _inherited,
    ),
)
