"""Compiles a case with `torch.compile` and torch-ttnn, calls it, and says which steps reached the device."""

import contextlib
import gc
import io
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
import torch_ttnn
import ttnn
from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException
from torch_ttnn.passes.constant_folding_pass import ConstantFoldingPass

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.capture import not_captured
from fuzz.backends.failures import failure_in
from fuzz.backends.messages import Observation, Request
from fuzz.backends.torch_ttnn import rules
from fuzz.backends.ttnn.device import failure_of, open_device
from fuzz.case.model import Case
from fuzz.eager.arrays import from_torch, type_of
from fuzz.eager.source import run_source
from fuzz.eager.spelling import module_source

_FILE = "<case>"
_fold = ConstantFoldingPass.call


class Compiler:
    def __init__(self, mode: str) -> None:
        logging.disable(logging.CRITICAL)
        self._read = type_of if mode == "mock" else from_torch
        self._device = open_device(mode)

    @staticmethod
    def warm_up(mode: str) -> None:
        """The first compilation imports much more of torch. It needs no device, which a fork could not share."""
        torch.compile(lambda x: x.relu(), backend="aot_eager", fullgraph=True)(torch.ones(2))
        gc.freeze()

    def close(self) -> None:
        ttnn.close_device(self._device)

    def __call__(self, request: Request) -> Observation:
        if request.case.tracked:
            return Observation(limit="torch-ttnn is checked for inference only")
        program, option = _CaseSource(request.case), torch_ttnn.TorchTtnnOption(device=self._device)
        torch._dynamo.reset()
        compiled = torch.compile(program.model, backend=torch_ttnn.backend, options=option, fullgraph=True)
        try:
            with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()), program.recording_folds():
                outputs = _called(compiled, program.inputs)
        except BackendCompilerFailed as error:
            failure = failure_in(error.inner_exception, rules.LOWER, "torch_ttnn")
            in_a_pass = any(not frame.file.endswith("backend.py") for frame in failure.frames)
            return Observation(failure=failure) if in_a_pass else not_captured(error.inner_exception)
        except TorchDynamoException as error:
            return not_captured(error)
        except Exception as error:
            return Observation(failure=_while_running(error))
        graphs = option._out_fx_graphs
        left = program.on_the_cpu(node for graph in graphs for node in graph.nodes) | program.folded
        delegated = [index for index in range(len(request.case.steps)) if graphs and left.isdisjoint({index, None})]
        return Observation(list(map(self._read, outputs)), delegated=delegated)


def _called(compiled: Any, inputs: Any) -> Any:
    """A step that torch-ttnn leaves on the CPU runs on eager's own kernel."""
    overload = torch._ops.OpOverload
    with mock.patch.object(overload, "__call__", running(EAGER)(overload.__call__)):
        return compiled(*inputs)


def _while_running(error: Exception) -> Any:
    """An exception from outside ttnn is torch-ttnn's fault, since torch-ttnn generated the code that raised it."""
    if failure_in(error, rules.RUN, "ttnn").frames:
        return failure_of(error)
    failure = failure_in(error, rules.LOWER, "torch_ttnn")
    return failure if failure.frames else replace(failure, function="the lowered graph")


class _CaseSource:
    """The case as plain Python, which Dynamo can follow. Each step is one line, and a node remembers its line."""

    @running(EAGER)  # writing the source runs each step, to check its spelling
    def __init__(self, case: Case) -> None:
        made = run_source(module_source(case), _FILE, {"torch": torch, "F": torch.nn.functional, "__name__": __name__})
        self.model, self.inputs = made["Model"]().eval(), made["inputs"]
        self._first_line = self.model.forward.__code__.co_firstlineno + 1
        self.folded: set[int | None] = set()

    def on_the_cpu(self, nodes: Iterable[Any]) -> set[int | None]:
        """The indices of the steps that still have a torch op. None stands for an op whose step is unknown."""
        return {self._step_index(node) for node in nodes if isinstance(node.target, torch._ops.OpOverload)}

    @contextlib.contextmanager
    def recording_folds(self) -> Iterator[None]:
        """Records the steps that torch computes during constant folding, since the device does not run them."""

        def fold(folding: Any, module: Any) -> Any:
            before = self.on_the_cpu(module.graph.nodes)
            with running(EAGER):
                result = _fold(folding, module)
            self.folded |= before - self.on_the_cpu(module.graph.nodes) - {None}
            return result

        with mock.patch.object(ConstantFoldingPass, "call", fold):
            yield

    def _step_index(self, node: Any) -> int | None:
        line = re.search(rf'File "{_FILE}", line (\d+)', node.meta.get("stack_trace") or "")
        return int(line[1]) - self._first_line if line else None
