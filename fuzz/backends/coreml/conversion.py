"""One run of the converter, and what the converted model gives."""

import contextlib
import gc
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil.converter import _reset_conversion_state

from fuzz.backends.coreml import mil, stages
from fuzz.backends.coreml.outputs import MilCalls, declared, evaluated, predicted
from fuzz.backends.coreml.passes import PassWatcher
from fuzz.backends.coreml.unbound import failing_output, unbound_in
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Snapshot
from fuzz.backends.serve import failure_from

ON_MAC = sys.platform == "darwin"
_MOST_OPS_SHOWN = 200  # a longer program is not kept as text
_ONLY_NAMED = range(11, 129)  # elements: MIL prints a constant of up to ten, and a larger one than these is unreadable
passes = PassWatcher()


class Conversion:
    """One run of `ct.convert`. With `watched`, those calls are evaluated after each graph pass, as snapshots.

    Some passes change what the program takes. `calls_after` has the calls to make from each of those passes on.
    """

    def __init__(self, watched: MilCalls | None = None, calls_after: Mapping[str, MilCalls] | None = None) -> None:
        self._watched, self._calls_after = watched, calls_after or {}
        self._snapshots: list[list[Snapshot]] = [[] for _ in watched.feeds] if watched else []

    @contextlib.contextmanager
    def of(self, program: Any, settings: Mapping[str, Any]) -> Iterator[Any]:
        """Converts the program. The model's files are deleted when the block ends. Raises `Stopped`."""
        passes.reset(self._take_snapshots if self._watched else None)
        try:
            with in_backend():
                model = ct.convert(program, **settings)
        except Exception as error:
            _reset_conversion_state()
            if isinstance(error, ImportError):
                raise Stopped(not_installed(error)) from None
            stage = stages.OPTIMISE if passes.running else stages.CONVERT
            failure = failure_from(error, stage, "coremltools", passes.running)
            failure = replace(failure, unbound=unbound_in(error), output=failing_output(error))
            raise Stopped(
                Observation(failure=failure, snapshots=self._snapshots[0][-1:] if self._watched else [])
            ) from None
        finally:
            passes.reset(None)
        try:
            yield model
        finally:
            shutil.rmtree(getattr(model, "package_path", None) or "", ignore_errors=True)
            gc.freeze()  # `ct.convert` ends with a full collection, which would walk what earlier calls leaked

    def with_snapshots(self, seen: list[Observation]) -> list[Observation]:
        if not self._watched:
            return seen
        return [
            replace(observation, snapshots=taken) for observation, taken in zip(seen, self._snapshots, strict=False)
        ]

    def _take_snapshots(self, name: str, program: Any) -> None:
        assert self._watched is not None
        self._watched = self._calls_after.get(name, self._watched)
        try:
            seen = evaluated(program, replace(self._watched, shipped=False))
            text = _listing(program)
        except Exception:  # a program may be incomplete between passes, and that must not stop the conversion
            return
        stage = stages.OPTIMISE if name else stages.CONVERT
        for observation, taken in zip(seen, self._snapshots, strict=True):
            if observation.outputs is not None:
                taken.append(
                    Snapshot(name, [*observation.outputs, *observation.states.values()], stage=stage, text=text)
                )


def _listing(program: Any) -> str:
    """With the values of the constants that MIL's own text only names, since a pass may get just those wrong."""
    operations = program.functions["main"].operations
    if len(operations) > _MOST_OPS_SHOWN:
        return ""
    constants = (operation.outputs[0] for operation in operations if operation.op_type == "const")
    values = [
        f"%{constant.name} = {' '.join(np.array2string(constant.val, precision=4, separator=', ').split())}"
        for constant in constants
        if constant.child_ops and isinstance(constant.val, np.ndarray) and constant.val.size in _ONLY_NAMED
    ]
    return "\n".join([str(program).rstrip("\n"), *values])


def not_installed(error: ImportError) -> Observation:
    """The observation for a converter option that needs a package which is not installed."""
    return Observation(gap=f"this conversion, for which a package is missing here: {error}")


def program_of(model: Any) -> mil.MilProgram:
    """Reads the model's MIL program. Raises `Stopped` if its values cannot be computed."""
    if not isinstance(model, ct.models.MLModel):
        raise Stopped(Observation(gap=f"the conversion gives a {type(model).__name__}, not a Core ML model"))
    if model._spec.WhichOneof("Type") != "mlProgram":
        shapes = (
            None
            if model._mil_program is None or model._spec.description.predictedFeatureName
            else declared(model._mil_program)
        )
        checked = "errors and shapes" if shapes else "errors"
        raise Stopped(Observation(shapes, gap=f"its values, since a neuralnetwork is checked for {checked} only"))
    try:
        return mil.load(model)
    except (mil.NotCovered, mil.InvalidProgram) as error:
        raise Stopped(Observation(gap=f"the MIL evaluator cannot read the model: {error}")) from None


def observed(model: Any, program: mil.MilProgram, calls: MilCalls) -> list[Observation]:
    return list(predicted(model, program, calls)) if ON_MAC else evaluated(program, calls)
