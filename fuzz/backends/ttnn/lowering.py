"""Lowers a whole case. torch-ttnn's lowering is not used, and no result is reshaped or cast to what eager gave."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fuzz.backends.lowering import LoweringTable, operand_of, require
from fuzz.backends.ttnn import rows_elementwise, rows_layers, rows_tensor
from fuzz.backends.ttnn.calls import CallBuilder
from fuzz.case.model import Array, Case, Step

ROWS = LoweringTable(rows_elementwise.ROWS | rows_tensor.ROWS | rows_layers.ROWS)

#: The ops with a row whose result may share memory with their first operand in torch.
VIEWS = frozenset(
    """
    alias chunk contiguous detach dropout expand expand_as flatten mT narrow permute reshape reshape_as select slice
    split split_with_sizes squeeze t to transpose type_as unflatten unsqueeze view view_as
    """.split()
)


def lower(case: Case, types: Mapping[str, Array], options: Mapping[str, str]) -> list[tuple[Step, Any]]:
    """Each step, with the call that gives its results. Raises `Gap`."""
    lowered = []
    for index, step in enumerate(case.steps):
        require(step.outs, step.op)
        calls = CallBuilder(options, operand_of(step.outs[0], types))
        plain = _out_of_place(case, index) if step.writes else step
        lowered.append((step, ROWS.lower(plain, functools.partial(operand_of, types=types), calls)))
    return lowered


def _out_of_place(case: Case, index: int) -> Step:
    """The out-of-place form of an in-place step. Raises `Gap` if a later step or an output would see the write."""
    step = case.steps[index]
    groups = [
        {earlier.operands[0], *earlier.outs}
        for earlier in case.steps[:index]
        if earlier.name in VIEWS or earlier.writes
    ]
    shared = {step.operands[0]}
    for group in [*reversed(groups), *groups]:  # up to the base, then down to its other views
        if group & shared:
            shared |= group
    later = {*case.outputs, *(name for reader in case.steps[index + 1 :] for name in reader.operands)}
    require(shared.isdisjoint(later), "an in-place write that another value would see")
    plain = step.op.replace(f".{step.name}.", f".{step.name.removesuffix('_')}.")
    require(plain != step.op and plain in ROWS, step.op)
    return replace(step, op=plain)
