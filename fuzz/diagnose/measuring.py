"""Turns a backend's answer to a dense cell into a measurement, if the backend itself computed those values."""

import platform

import torch

from fuzz.backends.messages import Observation, Reply
from fuzz.backends.registry import ResolvedBackend
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import Run
from fuzz.findings.accuracy import Measurement
from fuzz.oracle.references import reference_of
from fuzz.oracle.ulp import errors_of

#: A kernel for any dtype may work in these. TF32 is a way to compute float32 tensors, and its error is theirs.
_WORKING_PRECISIONS = ("float64", "float32", "tfloat32")


def measurements_of(case: Case, eager: Run, seen: Observation, backend: ResolvedBackend) -> list[Measurement]:
    """One, or none. A failure is measured like a pass."""
    ((name, x),), (step,), status = case.tensors.items(), case.steps, backend.status()
    if backend.declared.is_control or status.evidence in (Evidence.MOCK, Evidence.INTERPRETER):
        return []
    if not (seen.outputs and _ran_the_step(seen) and eager.types[step.outs[0]].dtype == x.dtype):
        return []
    result, precision = seen.outputs[0], backend.arithmetic(case).precision
    is_in_its_dtype = result.dtype == x.dtype and precision in (x.dtype, *_WORKING_PRECISIONS)
    if not (is_in_its_dtype and result.has_values and result.shape == x.shape):
        return []
    inputs = eager.values[name]
    errors = errors_of(inputs, to_torch(result), reference_of(case, inputs), eager.outputs[0])
    mode = ", ".join(f"{key}={word}" for key, word in step.kwargs.items())
    op = f"{step.name}({mode})" if mode else step.name
    ran = _label(backend), status.version, str(status.evidence)
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return [Measurement(*ran, op, x.dtype, errors, tuple(seen.kernels), processor)]


def _ran_the_step(seen: Observation) -> bool:
    is_delegated = seen.delegated is None or (bool(seen.delegated) and not seen.removed)
    return seen.reply == Reply.RAN and is_delegated and not seen.gap


def _label(backend: ResolvedBackend) -> str:
    """As `--backend` takes it, with each option that selects code or a device, or is not at its default."""
    declared = backend.options()
    options = {
        key: value
        for key, value in backend.spec.options.items()
        if declared[key].selects_code or declared[key].local or value != declared[key].default
    }
    return str(Spec(backend.name, None, options))
