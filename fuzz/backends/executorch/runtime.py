"""Calls a serialised program on ExecuTorch's runtime."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from executorch.runtime import Runtime
from torch.export.graph_signature import OutputKind

from fuzz.backends.executorch import stages
from fuzz.backends.exported.job import Job, written_buffers
from fuzz.backends.failures import Stopped, failure_in, logged
from fuzz.backends.messages import Frame, Observation

_LOGGED = re.compile(r"^\[(?P<file>\w+\.(?:cpp|h)):(?P<line>\d+)\] (?P<text>.+)$", re.MULTILINE)
_CHATTER = ("cpuinfo_utils", "threadpool")


def called(job: Job, edge_program: Any, serialised: bytes) -> Iterator[Observation]:
    """Makes each call. The runtime returns the inputs that the program writes first, and then its outputs."""
    kinds = [output.kind for output in edge_program.graph_signature.output_specs]
    with _running():
        program = Runtime.get().load_program(serialised)
        method = program.load_method("forward")
    for call in job.calls():
        with _running():
            outputs = method.execute(call)
            kept = {name: method._method.get_attribute(name) for name in written_buffers(edge_program)}
        yield job.observation(outputs[kinds.count(OutputKind.USER_INPUT_MUTATION) :], kept)


@contextlib.contextmanager
def _running() -> Iterator[None]:
    """Reports a failure of the runtime. Its exception has only a code, so the reason is read from its log."""
    try:
        yield
    except Exception as error:
        failure = failure_in(error, stages.PORTABLE, "executorch")
        lines = [line for line in _LOGGED.finditer(logged()) if not line["file"].startswith(_CHATTER)]
        if lines:
            first = lines[0]
            failure = replace(
                failure,
                stage=stages.XNNPACK if first["file"].startswith("XNN") else stages.PORTABLE,
                message="\n".join([*dict.fromkeys(line["text"] for line in lines), failure.message]),
                function=PurePath(first["file"]).stem,
                frames=(Frame(first["file"], "", int(first["line"])),),
            )
        raise Stopped(Observation(failure=failure)) from None
