"""What TT-NN's docs promise of each op: its dtypes, layouts, memory, range and precision. Nothing more is required."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from fuzz.backends.versions import at_or_after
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
#: Their docs promise float32 with `fp32_dest_acc_en`, which is the default (reduction/generic/device/reduce_op.cpp).
_FULL_REDUCTIONS, _FULL_REDUCTIONS_SINCE = {"sum", "mean", "max", "amax"}, "0.81.1"
#: Their docs give them a bfloat16 result or accumulator, whatever their operands, unless a user configures another.
IN_BFLOAT16 = frozenset(
    "max_pool2d avg_pool2d adaptive_avg_pool2d conv1d conv2d conv_transpose2d upsample_bilinear2d".split()
)
#: The largest magnitude of an operand that each function's docs allow.
RANGES = {"tan": 1.45, "sinh": 9, "cosh": 9}

_ROW = re.compile(r"^ *\* - .*(?:\n *- .*)*", re.MULTILINE)
_LAYOUT = re.compile(r"\b(?:TILE|ROW[_ ]MAJOR)")
_DTYPE = re.compile(r"\b(?:BFLOAT\d+(?:_B)?|FLOAT32|U?INT\d+)\b")


@dataclass(frozen=True)
class Documented:
    """What a function's docstring says of its first operand. Docstrings differ by release."""

    layouts: Mapping[str, frozenset[str]]  # by dtype; empty if it has no table, or names no layout for the dtype
    only_interleaved: bool

    def exclusion(self, dtype: str, layout: str, is_sharded: bool) -> str:
        """What it allows in the place of such an operand. Empty if it does not exclude one."""
        if self.layouts and dtype not in self.layouts:
            return f"{', '.join(self.layouts)}, and not {dtype}"
        if (layouts := self.layouts.get(dtype)) and layout not in layouts:
            return f"{dtype} in {', '.join(sorted(layouts))} layout only"
        return "interleaved memory only" if is_sharded and self.only_interleaved else ""

    def lists(self, dtype: str, layout: str) -> bool:
        return layout in self.layouts.get(dtype, ())


def float32_precision(case: Case, version: str) -> str:
    """The precision of the least precise op, for a case whose tensors are all float32."""
    names = {step.name if "__" in step.name else step.name.removesuffix("_") for step in case.steps}
    if names <= _FULL_FLOAT32 | (_FULL_REDUCTIONS if at_or_after(version, _FULL_REDUCTIONS_SINCE) else set()):
        return "float32"
    return "bfloat16" if names & IN_BFLOAT16 else "tfloat32"


@functools.cache
def documented_in(docstring: str) -> Documented:
    """Every table counts, since only prose says which is the first operand's."""
    layouts: dict[str, frozenset[str]] = {}
    for row in _ROW.findall(docstring.partition(".. list-table::")[2]):
        named = frozenset(layout.replace(" ", "_") for layout in _LAYOUT.findall(row))
        layouts |= {dtype: layouts.get(dtype, frozenset()) | named for dtype in _DTYPE.findall(row)}
    memory = docstring.partition("Memory Support:")[2].strip().partition("\n\n")[0].lower()
    return Documented(layouts, "interleaved" in memory and ("shard" not in memory or "sharded: not" in memory))
