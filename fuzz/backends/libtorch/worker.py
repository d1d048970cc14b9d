"""Traces a case, and runs it forward and backward until the executor has optimised it."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import torch

from fuzz.backends.attribution import BACKEND, EAGER, running
from fuzz.backends.capture import not_captured, trace
from fuzz.backends.libtorch.program import CALLS, tracked_as_inputs
from fuzz.backends.messages import Failure, Observation, Request
from fuzz.eager.arrays import from_torch
from fuzz.eager.module import CaseModule
from fuzz.eager.run import gradients


class Executor:
    def __init__(self) -> None:
        warnings.simplefilter("ignore")

    def __call__(self, request: Request) -> Observation:
        # With inlining, which is torch's default, small graphs use eager's backward formulas.
        torch._C._debug_set_autodiff_subgraph_inlining(bool(request.options.get("inlining")))
        case = tracked_as_inputs(request.case)
        module = CaseModule(case)
        try:
            program = trace(module, module.example_inputs())
        except Exception as error:
            return not_captured(error)
        stage = "forward"
        try:
            for _ in range(CALLS):
                inputs, stage = module.example_inputs(), "forward"
                outputs, stage = program(*inputs), "backward"
                symbolic = _has_symbolic_backward(output.grad_fn for output in outputs)
                named = dict(zip(case.inputs, inputs, strict=True))
                with running(BACKEND if symbolic else EAGER):
                    found = gradients(outputs, {name: named[name] for name in case.tracked})
        except Exception as error:
            return Observation(failure=_failure(error, stage))
        arrays = list(map(from_torch, outputs))
        if case.tracked and not symbolic:
            return Observation(arrays, gap="TorchScript's autodiff took no part, so the gradients are eager's own")
        return Observation(arrays, {name: None if grad is None else from_torch(grad) for name, grad in found.items()})


def _has_symbolic_backward(roots: Iterable[Any]) -> bool:
    nodes = [node for node in roots if node is not None]
    seen = set(nodes)
    for node in nodes:
        if "DifferentiableGraphBackward" in node.name():
            return True
        later = {next_node for next_node, _ in node.next_functions if next_node is not None} - seen
        nodes += later
        seen |= later
    return False


def _failure(error: Exception, stage: str) -> Failure:
    """The interpreter's message is a traceback of TorchScript's own formulas, with the cause in its last line."""
    text = str(error).strip()
    if "Traceback of TorchScript" not in text:
        return Failure(stage, type(error).__name__, text, function=stage)
    functions = re.findall(r'File "<string>", line \d+, in (\S+)', text)
    formula = re.sub(r"[<>]|_\d+\b", "", functions[-1]) if functions else stage
    message = text.rpartition("RuntimeError: ")[2]
    return Failure(stage, type(error).__name__, message, function=formula, traceback=text if functions else "")
