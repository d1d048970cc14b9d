"""Lowers a whole case. torch-ttnn's lowering is not used, and no result is reshaped or cast to what eager gave."""

import functools
from collections.abc import Mapping
from typing import Any

from fuzz.backends.lowering import Table, operand_of, require
from fuzz.backends.ttnn import rows_elementwise, rows_tensor
from fuzz.backends.ttnn.calls import Calls
from fuzz.case.model import Array, Case, Step

ROWS = Table(rows_elementwise.ROWS | rows_tensor.ROWS)


def lower(case: Case, types: Mapping[str, Array], options: Mapping[str, str]) -> list[tuple[Step, Any]]:
    """Each step, with the call that gives its results. Raises `Gap`."""
    lowered = []
    for step in case.steps:
        require(step.outs, step.op)
        calls = Calls(options, operand_of(step.outs[0], types))
        lowered.append((step, ROWS.lower(step, functools.partial(operand_of, types=types), calls)))
    return lowered
