"""Converts a program with coreai-torch, and calls it on the interpreter that Apple's wheel holds."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from coreai.authoring import AIModelAsset
from coreai.runtime import NDArray
from coreai_torch import get_decomp_table

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.capture import not_captured
from fuzz.backends.coreai import stages
from fuzz.backends.coreai.backend import NARROWED
from fuzz.backends.coreai.converting import converted_program
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.exported.job import Job, written_buffers
from fuzz.backends.exported.worker import StackWorker, first_request, prepare
from fuzz.backends.failures import Stopped, logged, stage
from fuzz.backends.messages import Observation
from fuzz.eager.arrays import dtype_name
from fuzz.eager.strides import copy_of

_PACKAGES = ("coreai_torch", "coreai")
_FIRST_STATES = (
    "Core AI takes its states from the caller, and they were started from the module's buffers, which are not all "
    "zeros. Your app must pass those values in its first call."
)


class CoreAIWorker(StackWorker):
    tensors_only = True

    @staticmethod
    def warm_up() -> None:
        """Runs only torch's part, since the compiler and the interpreter start threads, which a fork would lose."""
        prepare()
        _decomposed(Job(first_request()))

    def answers(self, job: Job) -> Iterator[Observation]:
        program = _decomposed(job)
        if any(tensor.dtype == torch.bfloat16 for tensor in job.calls()[0]):
            raise Stopped(Observation(gap="a bfloat16 input, which NumPy cannot hand over"))
        with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as loop:
            opened = contextlib.AsyncExitStack()
            try:
                asset = _asset(job, program, Path(folder))
                with _native(stages.COMPILE):
                    function = loop.run(opened.enter_async_context(asset.executable())).load_function("main")
                yield from _called(job, program, function, loop)
            finally:
                loop.run(opened.aclose())


@running(EAGER)
def _decomposed(job: Job) -> Any:
    exported = job.program  # may raise `Stopped`, which is a reply
    try:
        with in_backend():
            program = exported.run_decompositions(get_decomp_table())
    except Exception as error:
        raise Stopped(not_captured(error)) from None
    job.note_decomposed(program)
    return program


def _asset(job: Job, program: Any, folder: Path) -> Any:
    if job.request.package:
        try:
            return AIModelAsset.load(job.request.package)
        except RuntimeError as error:
            raise Stopped(Observation(gap=f"the package, which Core AI cannot read: {error}")) from None
    with _native(stages.CONVERT):
        return converted_program(program).save_asset(folder / "model.aimodel")


def _called(job: Job, program: Any, function: Any, loop: asyncio.Runner) -> Iterator[Observation]:
    """Makes each call. The function's states are the buffers that the program writes, then the inputs it writes."""
    signature, described, buffers = program.graph_signature, function.desc, written_buffers(program)
    given = zip(signature.user_inputs, job.inputs_for(job.calls()[0]), strict=True)
    names = [name for name, value in given if isinstance(value, torch.Tensor)]
    written = [name in signature.user_inputs_to_mutate.values() for name in names]
    if (len(described.input_names), len(described.state_names)) != (written.count(False), len(buffers) + sum(written)):
        raise Stopped(Observation(gap="the converted model has other inputs or states than the program"))
    kept = {name: _to_core_ai(buffer) for name, buffer in buffers.items()}
    added = [_FIRST_STATES] if job.request.model and any(buffer.any() for buffer in buffers.values()) else []
    for tensors in job.calls():
        call = [value for value in job.inputs_for(tensors) if isinstance(value, torch.Tensor)]
        fed = [_to_core_ai(tensor) for tensor, is_state in zip(call, written, strict=True) if not is_state]
        states = [
            *kept.values(),
            *(_to_core_ai(tensor) for tensor, is_state in zip(call, written, strict=True) if is_state),
        ]
        inputs = dict(zip(described.input_names, fed, strict=True))
        with _native(stages.RUN):
            results = loop.run(function(inputs, dict(zip(described.state_names, states, strict=True))))
        outputs = [_from_core_ai(results[name]) for name in described.output_names]
        if len(outputs) == len(distinct := list(dict.fromkeys(signature.user_outputs))):
            outputs = [outputs[distinct.index(name)] for name in signature.user_outputs]  # results go by their names
        seen = job.observation(outputs, {name: _from_core_ai(state) for name, state in kept.items()})
        yield replace(seen, added=added)


def _to_core_ai(tensor: torch.Tensor) -> Any:
    """A copy with the same strides."""
    name = dtype_name(tensor.dtype)
    return NDArray(copy_of(tensor).to(getattr(torch, NARROWED.get(name, name))).numpy())


def _from_core_ai(array: Any) -> torch.Tensor:
    values = np.array(array.numpy())
    if values.dtype.name == "bfloat16":
        return torch.from_numpy(values.astype(np.float32)).bfloat16()
    return torch.from_numpy(values)


@contextlib.contextmanager
def _native(name: str) -> Iterator[None]:
    """As `stage`, and adds the reason for a failure, which the compiler prints but leaves out of its exception."""
    try:
        with stage(name, *_PACKAGES), in_backend():
            yield
    except Stopped as stopped:
        failure = stopped.observation.failure
        assert failure is not None
        reasons = [line.partition("error: ")[2] for line in logged().splitlines() if "error: " in line]
        raise Stopped(
            Observation(failure=replace(failure, message="\n".join([*reasons[:1], failure.message])))
        ) from None
