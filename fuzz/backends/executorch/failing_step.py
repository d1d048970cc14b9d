"""The step of a case on which ExecuTorch failed. It only tells a campaign where to split a pack."""

import re
import traceback
from typing import Any

import torch

from fuzz.backends.exported.job import STEP

_INSTRUCTION = re.compile(r"failed at instruction 0:(\d+)")


def step_in_traceback(error: BaseException) -> int | None:
    """The step of the node that the innermost pass or check was working on."""
    steps = []
    while True:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if isinstance(node := frame.f_locals.get("node"), torch.fx.Node):
                steps.append(_step_of(node))
        if error.__cause__ is None:
            return next((step for step in reversed(steps) if step is not None), None)
        error = error.__cause__


def steps_by_instruction(program: Any) -> dict[int, int | None]:
    """For a program that has been emitted, which leaves the index of each kernel's instruction in `debug_handle`."""
    kernels = (node for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload))
    return {node.meta.get("debug_handle"): _step_of(node) for node in kernels}


def instruction_in(message: str) -> int:
    """-1 if the runtime's log names none."""
    return int(found[1]) if (found := _INSTRUCTION.search(message)) else -1


def _step_of(node: torch.fx.Node) -> int | None:
    step: int | None = node.meta.get("custom", {}).get(STEP)
    return step
