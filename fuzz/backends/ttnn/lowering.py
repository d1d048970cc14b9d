"""Lowers a whole case. torch-ttnn's lowering is not used, and no result is reshaped or cast to what eager gave."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fuzz.backends.lowering import Table, operand_of, require
from fuzz.backends.ttnn import rows_elementwise, rows_layers, rows_tensor
from fuzz.backends.ttnn.calls import Calls
from fuzz.case.model import Array, Case, Step

ROWS = Table(rows_elementwise.ROWS | rows_tensor.ROWS | rows_layers.ROWS)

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
    for place, step in enumerate(case.steps):
        require(step.outs, step.op)
        calls = Calls(options, operand_of(step.outs[0], types))
        plain = _out_of_place(case, place) if step.writes else step
        lowered.append((step, ROWS.lower(plain, functools.partial(operand_of, types=types), calls)))
    return lowered


def _out_of_place(case: Case, place: int) -> Step:
    """A write is a new tensor, as long as nothing but its own result shows that the old one has changed."""
    step = case.steps[place]
    groups = [{it.operands[0], *it.outs} for it in case.steps[:place] if it.name in VIEWS or it.writes]
    shared = {step.operands[0]}
    for group in [*reversed(groups), *groups]:  # up to the base, then down to its other views
        shared |= group if group & shared else set()
    later = {*case.outputs, *(name for each in case.steps[place + 1 :] for name in each.operands)}
    require(shared.isdisjoint(later), "a write that another value shows")
    plain = step.op.replace(f".{step.name}.", f".{step.name.removesuffix('_')}.")
    require(plain != step.op and plain in ROWS, step.op)
    return replace(step, op=plain)
