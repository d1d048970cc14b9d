"""What TT-NN's docs promise of each op: its dtypes, its range and its precision. Nothing more is required."""

import functools
import re

from fuzz.case.model import Case

#: The ops that compute float32 in full. The docs of `gelu` say so; the rest only move or choose numbers, or
#: are the vector engine's own float32 arithmetic (tech_reports/data_formats). The matrix engine takes float32 as TF32
#: (tech_reports/matrix_engine), and no accuracy is stated for the approximated functions, so those are judged at TF32.
_FULL_FLOAT32 = frozenset(
    """
    add sub rsub mul neg abs sign square floor ceil round trunc frac relu relu6 maximum minimum gelu
    eq ne lt le gt ge isnan isinf isfinite signbit logical_not logical_and logical_or logical_xor
    bitwise_not bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__ where masked_fill clamp clamp_min clamp_max
    clone contiguous detach alias to _to_copy reshape view flatten unflatten squeeze unsqueeze transpose t mT permute
    expand repeat repeat_interleave cat stack split split_with_sizes chunk roll select narrow slice pad gather
    fill zeros ones full zeros_like ones_like full_like
    """.split()
)
#: Their docs give them a bfloat16 result or accumulator, whatever their operands, unless a user configures another.
IN_BFLOAT16 = frozenset(
    "max_pool2d avg_pool2d adaptive_avg_pool2d conv1d conv2d conv_transpose2d upsample_bilinear2d".split()
)
#: The largest magnitude of an operand that each function's docs allow.
RANGES = {"tan": 1.45, "sinh": 9, "cosh": 9}

_TABLE_CELL = re.compile(r"^\s*(?:\* )?- (.*)", re.MULTILINE)
_DTYPE = re.compile(r"\b(?:BFLOAT\d+(?:_B)?|FLOAT32|U?INT\d+)\b")


def float32_precision(case: Case) -> str:
    """The precision of the least precise op, for a case whose tensors are all float32."""
    names = {step.name if "__" in step.name else step.name.removesuffix("_") for step in case.steps}
    if names <= _FULL_FLOAT32:
        return "float32"
    return "bfloat16" if names & IN_BFLOAT16 else "tfloat32"


@functools.cache
def dtypes_in(docstring: str) -> tuple[str, ...]:
    """The dtypes in the tables of a function's docstring, which differ by release. Empty if it has no table."""
    tables = docstring.partition(".. list-table::")[2]
    return tuple(dict.fromkeys(name for cell in _TABLE_CELL.findall(tables) for name in _DTYPE.findall(cell)))
