"""Lowers and serialises a job's program, and attributes a failure to torch, to ExecuTorch or to a delegate."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch
from torch.export.graph_signature import OutputKind

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.capture import not_captured
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.executorch import stages
from fuzz.backends.executorch.arguments import CONFIG
from fuzz.backends.executorch.converting import lowered
from fuzz.backends.executorch.failing_step import step_in_traceback, steps_by_instruction
from fuzz.backends.executorch.pte import method_of
from fuzz.backends.executorch.runtime import Serialised
from fuzz.backends.executorch.settings import arguments_for
from fuzz.backends.exported.job import Job, written_buffers
from fuzz.backends.failures import Stopped, failure_in, stage
from fuzz.backends.messages import Observation

_decompose = torch.export.ExportedProgram.run_decompositions
#: The folders of each delegate's own code.
_SOURCE_FOLDERS = {stages.XNNPACK: ("/backends/xnnpack/",), stages.COREML: ("/backends/apple/",)}


@dataclass
class Lowering:
    job: Job
    edge: Any  # an `EdgeProgramManager`
    config: Any

    @property
    def program(self) -> Any:
        return self.edge.exported_program()

    def serialised(self) -> Serialised:
        """This rewrites `program` in place, so that torch can no longer run it."""
        kinds = [output.kind for output in self.program.graph_signature.output_specs]
        with stage(stages.LOWER, "executorch"), in_backend():
            manager = self.edge.to_executorch(self.config)
            program, files = manager.buffer, list((manager._tensor_data or {}).values())
        if len(files) > 1:
            raise Stopped(Observation(gap="its values, since its weights are in more than one external file"))
        method, data = method_of(manager.executorch_program), bytes(files[0]) if files else None
        count, loses = kinds.count(OutputKind.USER_OUTPUT), _loses_first_values(manager.exported_program())
        steps = steps_by_instruction(manager.exported_program())
        return Serialised(method, program, data, self.job.inputs_for, count, loses, steps)


def lower(job: Job, options: Mapping[str, str]) -> Lowering:
    arguments, program, delegate = arguments_for(job.request, options), job.program, options["delegate"]
    with _watching_decompositions(job):
        try:
            with in_backend():
                return Lowering(job, lowered(program, arguments), arguments.get(CONFIG))
        except Stopped:
            raise
        except Exception as error:
            failure = replace(
                failure_in(error, stages.LOWER, "executorch", "coremltools"), step=step_in_traceback(error)
            )
            own = any(folder in failure.traceback for folder in _SOURCE_FOLDERS.get(delegate, ()))
            if any(frame.file.startswith("coremltools/") for frame in failure.frames):
                from fuzz.backends.coreml.unbound import unbound_in  # only this delegate needs coremltools

                own, failure = True, replace(failure, unbound=unbound_in(error))
            raise Stopped(Observation(failure=replace(failure, stage=delegate if own else stages.LOWER))) from None


def _loses_first_values(program: Any) -> bool:
    buffers = program.graph_signature.inputs_to_buffers
    kept = {buffers.get(node.name) for node in program.graph.nodes if node.meta.get("et_init_buffer")}
    return any(values.any() for name, values in written_buffers(program).items() if name not in kept)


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
