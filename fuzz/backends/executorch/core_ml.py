"""Computes the results of a program lowered for Core ML, which ExecuTorch runs only on Apple's systems.

Each partition's model goes to our evaluator of MIL, and whatever lies between them to torch.
"""

import gc
import shutil
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil.converter import _reset_conversion_state
from executorch.backends.apple.coreml.compiler import CoreMLBackend
from executorch.exir.delegate import executorch_call_delegate

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.coreml import mil
from fuzz.backends.coreml.outputs import MilCalls, evaluated
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.exported.job import Job
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, OverflowedValue
from fuzz.eager.arrays import to_torch

_preprocess = CoreMLBackend.preprocess_model
_programs: dict[bytes, mil.MilProgram | Exception] = {}  # by the bytes that the delegate made of the model


def _keeping(model: Any, *args: Any, **kwargs: Any) -> Any:
    result = _preprocess(model, *args, **kwargs)
    try:
        with in_backend(False):
            _programs[result.processed_bytes] = mil.load(model)
    except (mil.NotCovered, mil.InvalidProgram) as error:
        _programs[result.processed_bytes] = error
    shutil.rmtree(model.package_path, ignore_errors=True)
    return result


CoreMLBackend.preprocess_model = staticmethod(_keeping)  # the delegate has no hook for this


def reset() -> None:
    """Resets the state that a failed conversion leaves, and keeps old objects out of the next full collection."""
    _programs.clear()
    _reset_conversion_state()
    gc.freeze()


def evaluate(job: Job, edge_program: Any, wide: bool = False) -> list[Observation]:
    """With `wide`, fp16 has the range of float32."""
    if job.request.case.states:
        raise Stopped(Observation(gap="its values, since no state is evaluated for the Core ML delegate"))
    module, seen = edge_program.module(), []
    for call in job.calls():
        partitions = _Partitions(module, wide)
        try:
            outputs = partitions.run(*job.inputs_for(call), enable_io_processing=False)
        except Stopped:
            raise
        except Exception as error:
            raise Stopped(Observation(gap=f"torch cannot run what is left around the partitions: {error}")) from None
        seen.append(replace(job.observation(outputs, {}), overflows=partitions.overflows))
    return seen


class _Partitions(torch.fx.Interpreter):
    def __init__(self, module: Any, wide: bool) -> None:
        super().__init__(module)
        self.extra_traceback, self._wide = False, wide
        self.overflows: list[OverflowedValue] = []

    @running(EAGER)
    def run_node(self, node: torch.fx.Node) -> Any:
        """The delegate's runtime converts each tensor between its own dtype and the model's, and a scalar to [1]."""
        if node.target is not executorch_call_delegate:
            return super().run_node(node)
        (lowered, *inputs), _ = self.fetch_args_kwargs_from_env(node)
        program = _programs[lowered.processed_bytes]
        if isinstance(program, Exception):
            raise Stopped(Observation(gap=f"the MIL evaluator cannot read the model: {program}"))
        feed = [np.atleast_1d(torch.as_tensor(value).detach().numpy()) for value in inputs]
        (seen,) = evaluated(program, MilCalls([feed]), self._wide)
        self.overflows += seen.overflows
        if seen.gap or seen.outputs is None:
            raise Stopped(Observation(gap=seen.gap))
        return [_like(to_torch(output), wanted) for output, wanted in zip(seen.outputs, node.meta["val"], strict=True)]


def _like(found: torch.Tensor, wanted: Any) -> Any:
    if not isinstance(wanted, torch.Tensor):
        return found.item()
    return (found.reshape(()) if wanted.dim() == 0 and found.numel() == 1 else found).to(wanted.dtype)
