"""The source of a user's model: its file and settings, and a recording of each call that its conversion will get."""

import contextlib
import math
from dataclasses import dataclass, field, replace

import torch

from fuzz.backends.interface import Interface
from fuzz.case.calls import each_call
from fuzz.case.model import USER_MODEL, Case, CaseError
from fuzz.diagnose.calls import EagerCall
from fuzz.diagnose.model import sizes
from fuzz.eager.models import Model, load_model
from fuzz.eager.recording import Recording, record_model
from fuzz.eager.run import Run, run_once
from fuzz.eager.uninitialised import call_zeroed
from fuzz.oracle.differences import distance

_STATEFUL_CALLS = 3  # the second shows whether state is kept, and the third whether it is kept again
_AFFORDABLE = 2**27  # elements that one call may compute, or four times as many as the example does
_GROWTH = 1.5  # the exponent by which work grows with the inputs; attention makes it more than linear
_SAME_OUTPUTS = 1e-4  # the largest distance, relative to an output's scale, at which two runs count as equal


@dataclass(frozen=True)
class RecordedCall(EagerCall):
    """One call of the model. To save memory, `eager` has no intermediate values."""

    recording: Recording = field(kw_only=True)

    @property
    def shapes(self) -> sizes.Shapes:
        return tuple(tuple(tensor.shape) for tensor in self.recording.case.inputs.values())


@dataclass(frozen=True)
class ModelSource:
    """All that is known about a user's model beyond its case. None of it is ever saved in a case."""

    target: str  # FILE.py:FUNCTION, or a saved model
    package: str  # a converted model to compare with the module, instead of converting it
    interface: Interface  # the user's settings for the converter
    calls: list[RecordedCall]
    unchecked: list[str]
    min_snr: float | None = field(default=None, kw_only=True)  # as in `ModelFile`

    @property
    def recording(self) -> Recording:
        """That of the first call. It has the user's source line for each step."""
        return self.calls[0].recording

    @property
    def case(self) -> Case:
        return replace(self.recording.case, origin=USER_MODEL)


def load_source(target: str, interface: Interface, package: str = "") -> ModelSource:
    """Runs the model on eager PyTorch, once for each size and state that its conversion is to be checked at."""
    model = load_model(target)
    if not interface.inputs and isinstance(model.captured, torch.export.ExportedProgram):
        interface = replace(interface, inputs=sizes.exported_ports(model.captured))
    examples, ports = model.module.example_inputs(), interface.inputs
    first_shapes = sizes.first_shapes(ports, examples)
    with model.module.unchanged():
        first = _record_call(model, interface, first_shapes, 0)
    first = replace(first, repeats=_repeats(model, interface, first))
    calls, recording = [first], first.recording
    unchecked = list(recording.notes)
    if recording.forgotten:
        names = ", ".join(recording.forgotten[:3])
        unchecked.append(
            f"further calls: the model changes its buffer {names}, which is not among the converter's states"
        )
    if recording.forgotten or not first.repeats:
        return ModelSource(target, package, interface, calls, unchecked)
    work = sum(array.size for name, array in first.eager.types.items() if name not in recording.case.tensors)

    def affordable(shapes: sizes.Shapes) -> bool:
        growth = max(math.prod(new) / max(1, math.prod(old)) for new, old in zip(shapes, first_shapes, strict=True))
        return work * growth**_GROWTH <= max(_AFFORDABLE, 4 * work)

    others, left_out = sizes.other_shapes(ports, first_shapes, affordable)
    if recording.states:
        others += [first_shapes] * (_STATEFUL_CALLS - 1 - len(others))
    with model.module.unchanged() if others else contextlib.nullcontext():
        if recording.states:  # put the states back to where the first call left them
            model.module(*sizes.inputs_at(first_shapes, examples, ports, 0))
        for shapes in others:
            try:
                calls.append(_record_call(model, interface, shapes, len(calls)))
            except CaseError as error:
                left_out.append(f"the size {sizes.text_of(shapes)}, where {str(error).splitlines()[0][:160]}")
    return ModelSource(target, package, interface, calls, unchecked + left_out)


def with_other_data(source: ModelSource) -> ModelSource:
    """Adds a call on shuffled floats. Integers, such as tokens, are reordered too if eager accepts that."""
    first = source.calls[0]
    if first.recording.states or first.recording.forgotten or not first.repeats:
        return source  # a stateful model has further calls already
    model = load_model(source.target)
    for reorder_integers in (True, False):
        with model.module.unchanged(), contextlib.suppress(CaseError):
            call = _record_call(model, source.interface, first.shapes, len(source.calls), reorder_integers)
            return replace(source, calls=[*source.calls, call])
    return source


def _record_call(
    model: Model, interface: Interface, shapes: sizes.Shapes, number: int, reorder_integers: bool = False
) -> RecordedCall:
    inputs = sizes.inputs_at(shapes, model.module.example_inputs(), interface.inputs, number)
    if reorder_integers:
        for index, tensor in enumerate(inputs):
            if not tensor.is_floating_point() and len(tensor.unique()) > 2:  # a mask stays as it is
                inputs[index] = tensor.roll(1)
    torch.manual_seed(0)
    recording = record_model(model.module, inputs, interface.states)
    case = each_call(replace(recording.case, origin=USER_MODEL))[0]
    eager = _run(case)
    eager = replace(eager, values={name: eager.values[name] for name in case.tracked})
    label = f"in call {number + 1}" if recording.states else f"at {sizes.text_of(shapes)}"
    return RecordedCall(case, eager, label, recording=recording)


def _run(case: Case) -> Run:
    torch.manual_seed(0)
    return run_once(case, caller=call_zeroed)


def _repeats(model: Model, interface: Interface, call: RecordedCall) -> bool:
    """Whether the module and its recording give the same outputs on two runs in a row."""
    inputs = sizes.inputs_at(call.shapes, model.module.example_inputs(), interface.inputs, 0)
    torch.manual_seed(0)
    with model.module.unchanged():
        again = model.module(*inputs)
        pairs = [
            *zip(call.recording.outputs, call.eager.outputs, strict=True),
            *zip(call.recording.outputs, _run(call.case).outputs, strict=True),
            *zip(call.recording.outputs, again, strict=False),
        ]
        return all(one.shape == other.shape and distance(one, other) <= _SAME_OUTPUTS for one, other in pairs)
