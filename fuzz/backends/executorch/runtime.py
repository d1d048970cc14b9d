"""Calls a serialised program on ExecuTorch's runtime."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

from fuzz.backends.attribution import calling
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.executorch import stages
from fuzz.backends.executorch.failing_step import instruction_in
from fuzz.backends.executorch.kernels import kernels_of
from fuzz.backends.executorch.pte import Method
from fuzz.backends.exported.job import Job
from fuzz.backends.failures import Stopped, failure_in, logged
from fuzz.backends.messages import Frame, Observation
from fuzz.case.model import Array

_LOGGED = re.compile(r"^\[(?P<file>\w+\.(?:cpp|h)):(?P<line>\d+)\] (?P<text>.+)$", re.MULTILINE)
#: What is logged when nothing is wrong. The log does not say each line's level.
_CHATTER = re.compile(r"\[(cpuinfo_utils|threadpool)|\[reduce_util.*\] dtype is \d+$")
_MADE_DENSE = (
    "An input is a view with gaps, which ExecuTorch's runtime does not take, so it got a contiguous copy. "
    "Call .contiguous() on it before you run the .pte."
)


@dataclass(frozen=True)
class Serialised:
    """A .pte, with all that is needed to call one of its methods."""

    method: Method
    program: bytes
    external_data: bytes | None  # the .ptd that goes with it
    inputs_for: Callable[[Sequence[torch.Tensor]], list[Any]]  # from a call's tensors to the method's inputs
    output_count: int  # the inputs that the method writes are returned before these outputs
    loses_first_values: bool  # of a written buffer that is not all zeros in the module
    steps: Mapping[int, int | None] = field(default_factory=dict)  # the case's step for each instruction


def called(job: Job, serialised: Serialised) -> Iterator[Observation]:
    """Makes each call on one loaded method. A state that has no name in the file is reported without its values."""
    method = serialised.method
    _require_runnable(method)
    with _running(serialised):
        execute, read = _load(serialised)
    unread = {name: Array(dtype=state.dtype, shape=state.shape) for name, state in job.request.case.states.items()}
    for call in job.calls():
        given = serialised.inputs_for(call)
        _require_fit(method, given)
        inputs = list(map(_as_planned, given, method.inputs))
        with _running(serialised):
            outputs = execute(inputs)
            kept = read()
        seen = job.observation(outputs[len(outputs) - serialised.output_count :], kept)
        seen = replace(seen, kernels=kernels_of(method))
        added = [_MADE_DENSE] if any(new is not old for new, old in zip(inputs, given, strict=True)) else []
        yield replace(seen, states=unread | seen.states, added=added, loses_first_values=serialised.loses_first_values)


def _load(serialised: Serialised) -> tuple[Callable[[list[Any]], list[Any]], Callable[[], dict[str, torch.Tensor]]]:
    """Returns a function that calls the method, and one that reads its named buffers."""
    name = serialised.method.name
    if serialised.external_data:  # `Runtime` takes no data file, and this loader reads no buffers
        module = portable_lib._load_for_executorch_from_buffer(serialised.program, serialised.external_data)
        return lambda inputs: module.run_method(name, inputs), dict
    method, buffers = Runtime.get().load_program(serialised.program).load_method(name), serialised.method.named_buffers
    return method.execute, lambda: {buffer: method._method.get_attribute(buffer) for buffer in buffers}


def _require_runnable(method: Method) -> None:
    registry = Runtime.get().backend_registry
    if absent := sorted({backend for backend, _ in method.delegates if not registry.is_available(backend)}):
        raise Stopped(Observation(gap=f"its values, since ExecuTorch's runtime here has no {' or '.join(absent)}"))
    if unplanned := method.unplanned_buffers:
        raise Stopped(Observation(gap=f"its values, since only an app can give the buffer {unplanned[0]} its memory"))


def _require_fit(method: Method, inputs: Sequence[Any]) -> None:
    taken = ", ".join("tensor" if tensor else "constant" for tensor in method.inputs)
    given = ", ".join("tensor" if isinstance(value, torch.Tensor) else "constant" for value in inputs)
    if taken != given:
        raise Stopped(Observation(gap=f"its values, since the method takes ({taken}), and the module ({given})"))
    if any(isinstance(value, str) for value in inputs):
        raise Stopped(Observation(gap="its values, since ExecuTorch's Python runtime takes no string as an input"))


def _as_planned(value: Any, planned: Any) -> Any:
    """A slice or an expansion is planned as contiguous, so an app has no other way to pass it. All else is kept."""
    if not planned or list(planned.dim_order) != sorted(planned.dim_order):
        return value
    by_stride = sorted(range(value.dim()), key=value.stride, reverse=True)
    return value if value.permute(by_stride).is_contiguous() else value.contiguous()


@contextlib.contextmanager
def _running(serialised: Serialised) -> Iterator[None]:
    """Reports a failure of the runtime. Its exception has only a code, so the reason is read from its log."""
    kernels = kernels_of(serialised.method)
    try:
        with calling(kernels), in_backend():
            yield
    except Exception as error:
        failure = failure_in(error, stages.PORTABLE, "executorch")
        lines = [line for line in _LOGGED.finditer(logged()) if not _CHATTER.match(line[0])]
        if lines:
            first = lines[0]
            failure = replace(
                failure,
                stage=stages.XNNPACK if first["file"].startswith("XNN") else stages.PORTABLE,
                message="\n".join([*dict.fromkeys(line["text"] for line in lines), failure.message]),
                function=PurePath(first["file"]).stem,
                frames=(Frame(first["file"], "", int(first["line"])),),
            )
        step = serialised.steps.get(instruction_in(failure.message))
        raise Stopped(Observation(failure=replace(failure, step=step), kernels=kernels)) from None
