"""Lowers a program with ExecuTorch, and says what it gives and which steps the delegate took."""

import contextlib
import importlib
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.delegate import executorch_call_delegate
from executorch.extension.pybindings import portable_lib

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.capture import not_captured
from fuzz.backends.executorch import runtime, stages
from fuzz.backends.executorch.converting import emitted, partitioners_for
from fuzz.backends.exported.job import STEP, Job, job_of
from fuzz.backends.exported.worker import StackWorker, first_request, prepare
from fuzz.backends.failures import Stopped, failure_in, stage
from fuzz.backends.messages import Observation, Shortfall, Snapshot
from fuzz.eager.arrays import from_torch

importlib.import_module("executorch.kernels.quantized")  # after `portable_lib`, with which it registers its kernels

_decompose = torch.export.ExportedProgram.run_decompositions
#: The folders of each delegate's own code.
_SOURCE_FOLDERS = {stages.XNNPACK: ("/backends/xnnpack/",), stages.COREML: ("/backends/apple/",)}


class Lowerer(StackWorker):
    def __init__(self) -> None:
        portable_lib._unsafe_reset_threadpool(1)

    @staticmethod
    def warm_up() -> None:
        """Nothing is run, since the runtime starts threads, which a fork would lose."""
        prepare()
        emitted(_lowered(job_of(first_request()), stages.XNNPACK))

    def answers(self, job: Job) -> Iterator[Observation]:
        delegate = job.request.options["delegate"]
        if delegate == stages.COREML:
            from fuzz.backends.executorch import core_ml  # only this delegate needs coremltools

            core_ml.reset()
        edge = _lowered(job, delegate)
        program = edge.exported_program()
        delegation = {} if delegate == stages.PORTABLE else _delegation(job, program, delegate)
        before = (
            _earlier_stages(job, program, delegate, delegation.get("delegated") != []) if job.request.diagnose else []
        )
        seen = list(core_ml.evaluate(job, program)) if delegate == stages.COREML else None
        serialised = _serialised(job, edge)
        for call, observation in enumerate(seen or runtime.called(job, program, serialised)):
            snapshots = [stage_snapshots[call] for stage_snapshots in before if call < len(stage_snapshots)]
            if snapshots and observation.outputs is not None:
                last = delegate if delegation.get("delegated") != [] else stages.PORTABLE
                snapshots.append(Snapshot("", [*observation.outputs, *observation.states.values()], stage=last))
            yield replace(observation, snapshots=snapshots, **delegation)


def _lowered(job: Job, delegate: str) -> Any:
    with _watching_decompositions(job):
        try:
            return to_edge_transform_and_lower(job.program, partitioner=partitioners_for(delegate))
        except Stopped:
            raise
        except Exception as error:
            failure = failure_in(error, stages.LOWER, "executorch", "coremltools")
            own = any(folder in failure.traceback for folder in _SOURCE_FOLDERS.get(delegate, ()))
            if any(frame.file.startswith("coremltools/") for frame in failure.frames):
                from fuzz.backends.coreml.unbound import unbound_in  # only this delegate needs coremltools

                own, failure = True, replace(failure, unbound=unbound_in(error))
            raise Stopped(Observation(failure=replace(failure, stage=delegate if own else stages.LOWER))) from None


@contextlib.contextmanager
def _watching_decompositions(job: Job) -> Iterator[None]:
    """ExecuTorch first has torch decompose the program. A failure there is attributed to torch."""
    is_decomposed = False

    def decompose(program: Any, table: Any = None, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_decomposed
        if is_decomposed:
            return _decompose(program, table, *args, **kwargs)
        try:
            with running(EAGER):
                result = _decompose(program, table, *args, **kwargs)
        except Exception as error:
            raise Stopped(not_captured(error)) from None
        if table is None or len(table):
            job.note_decomposed(result)
            is_decomposed = True
        return result

    with mock.patch.object(torch.export.ExportedProgram, _decompose.__name__, decompose):
        yield


def _serialised(job: Job, edge: Any) -> bytes:
    if job.request.package:
        return Path(job.request.package).read_bytes()
    with stage(stages.LOWER, "executorch"):
        return emitted(edge).buffer


def _delegation(job: Job, program: Any, delegate: str) -> dict[str, Any]:
    """The fields of an observation that say where each step ran. A step that was removed counts as delegated."""
    nodes = [node for node in program.graph.nodes if node.op == "call_function"]
    left = [node for node in nodes if node.target not in (executorch_call_delegate, operator.getitem)]
    fallback = "its portable kernels" if delegate == stages.XNNPACK else ""
    if not any(node.target is executorch_call_delegate for node in nodes):
        return {"delegated": [], "fallback": fallback}
    if job.request.model:
        names = sorted({node.target.__name__.removeprefix("aten.").partition(".")[0] for node in left})
        if names and not fallback:
            return {"gap": f"{', '.join(names)}, which the delegate left to the CPU", "shortfall": Shortfall.DELEGATION}
        return {"fallback": fallback, "left": names}
    left_steps = {node.meta.get("custom", {}).get(STEP) for node in left}
    return {
        "delegated": [index for index in range(len(job.request.case.steps)) if index not in left_steps],
        "fallback": fallback,
    }


def _earlier_stages(job: Job, program: Any, delegate: str, is_used: bool) -> list[list[Snapshot]]:
    """For each call: what the edge program gives on torch, and what the portable kernels give without the delegate.

    There is no snapshot of the portable kernels if they cannot run the program.
    """
    on_torch = [] if job.request.case.states else job.on_torch(program) or []
    found = [_snapshots(on_torch, stages.LOWER)]
    if delegate == stages.XNNPACK and is_used and not job.request.model:
        with contextlib.suppress(Stopped):
            edge = _lowered(job, stages.PORTABLE)
            seen = runtime.called(job, edge.exported_program(), _serialised(job, edge))
            found.append(
                [
                    Snapshot("", [*(observation.outputs or ()), *observation.states.values()], stage=stages.PORTABLE)
                    for observation in seen
                ]
            )
    return found


def _snapshots(results: Sequence[Sequence[torch.Tensor] | Exception], name: str) -> list[Snapshot]:
    ran = [result for result in results if not isinstance(result, Exception)]
    return (
        [Snapshot("", list(map(from_torch, outputs)), stage=name) for outputs in ran]
        if len(ran) == len(results)
        else []
    )
