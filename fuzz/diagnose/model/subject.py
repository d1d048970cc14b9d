"""A user's model as eager runs it: a recording and a reference for every call that its conversion will get."""

import contextlib
import math
from dataclasses import dataclass, replace

import torch

from fuzz.backends.interface import Interface
from fuzz.case.calls import each_call
from fuzz.case.model import USER_MODEL, Case, CaseError
from fuzz.diagnose.model import sizes
from fuzz.eager.models import Model, load_model
from fuzz.eager.recording import Recording, record_model
from fuzz.eager.run import Run, run_once
from fuzz.eager.uninitialised import call_zeroed
from fuzz.oracle.model_values import distance

_STATEFUL_CALLS = 3  # the second shows whether state is kept, and the third whether it is kept again
_AFFORDABLE = 2**27  # elements that one call may compute, or four times as many as the example does
_GROWTH = 1.5  # work grows faster than the inputs where there is attention
_REPRODUCED = 1e-4  # of the scale


@dataclass(frozen=True)
class Call:
    recording: Recording
    case: Case  # the recording, with the states after the call as its last outputs
    eager: Run  # without its intermediate values

    @property
    def shapes(self) -> sizes.Shapes:
        return tuple(tuple(each.shape) for each in self.recording.case.inputs.values())


@dataclass(frozen=True)
class Subject:
    target: str
    package: str  # a finished model to hold against the module, in the place of a conversion
    interface: Interface
    calls: list[Call]
    unchecked: list[str]
    repeats: bool  # whether the module and its recording give the same outputs on two runs in a row

    @property
    def recording(self) -> Recording:
        return self.calls[0].recording

    @property
    def case(self) -> Case:
        return replace(self.recording.case, origin=USER_MODEL)


def subject_of(target: str, interface: Interface, package: str = "") -> Subject:
    model = load_model(target)
    if not interface.inputs and isinstance(model.captured, torch.export.ExportedProgram):
        interface = replace(interface, inputs=sizes.exported_ports(model.captured))
    examples, ports = model.module.example_inputs(), interface.inputs
    first = sizes.first_shapes(ports, examples)
    with model.module.unchanged():
        calls = [_call(model, interface, first, 0)]
    recording = calls[0].recording
    unchecked, repeats = list(recording.notes), _repeats(model, interface, calls[0])
    if recording.forgotten:
        names = ", ".join(recording.forgotten[:3])
        unchecked.append(
            f"further calls: the model changes its buffer {names}, which is not among the converter's states"
        )
    if recording.forgotten or not repeats:
        return Subject(target, package, interface, calls, unchecked, repeats)
    work = sum(each.size for name, each in calls[0].eager.types.items() if name not in recording.case.tensors)

    def affordable(shapes: sizes.Shapes) -> bool:
        growth = max(math.prod(new) / max(1, math.prod(old)) for new, old in zip(shapes, first, strict=True))
        return work * growth**_GROWTH <= max(_AFFORDABLE, 4 * work)

    others, left_out = sizes.other_shapes(ports, first, affordable)
    if recording.states:
        others += [first] * (_STATEFUL_CALLS - 1 - len(others))
    with model.module.unchanged() if others else contextlib.nullcontext():
        if recording.states:
            model.module(*sizes.inputs_at(first, examples, ports, 0))  # as the first call left them
        for shapes in others:
            try:
                calls.append(_call(model, interface, shapes, len(calls)))
            except CaseError as error:
                left_out.append(f"the size {sizes.text_of(shapes)}, where {str(error).splitlines()[0][:160]}")
    return Subject(target, package, interface, calls, unchecked + left_out, repeats)


def with_other_data(subject: Subject) -> Subject:
    """With one more call, in which whole numbers such as tokens are in another order too, if eager takes that."""
    if subject.recording.states or subject.recording.forgotten or not subject.repeats:
        return subject  # a stateful model has further calls already
    model, number = load_model(subject.target), len(subject.calls)
    for reordered in (True, False):
        with model.module.unchanged(), contextlib.suppress(CaseError):
            call = _call(model, subject.interface, subject.calls[0].shapes, number, reordered)
            return replace(subject, calls=[*subject.calls, call])
    return subject


def _call(model: Model, interface: Interface, shapes: sizes.Shapes, number: int, reordered: bool = False) -> Call:
    inputs = sizes.inputs_at(shapes, model.module.example_inputs(), interface.inputs, number)
    for place, each in enumerate(inputs if reordered else ()):
        if not each.is_floating_point() and len(each.unique()) > 2:  # a mask stays as it is
            inputs[place] = each.roll(1)
    torch.manual_seed(0)
    recording = record_model(model.module, inputs, interface.states)
    case = each_call(replace(recording.case, origin=USER_MODEL))[0]
    eager = _run(case)
    return Call(recording, case, replace(eager, values={name: eager.values[name] for name in case.tracked}))


def _run(case: Case) -> Run:
    torch.manual_seed(0)
    return run_once(case, caller=call_zeroed)


def _repeats(model: Model, interface: Interface, call: Call) -> bool:
    inputs = sizes.inputs_at(call.shapes, model.module.example_inputs(), interface.inputs, 0)
    torch.manual_seed(0)
    with model.module.unchanged():
        again = model.module(*inputs)
        pairs = [
            *zip(call.recording.outputs, call.eager.outputs, strict=True),
            *zip(call.recording.outputs, _run(call.case).outputs, strict=True),
            *zip(call.recording.outputs, again, strict=False),
        ]
        return all(one.shape == other.shape and distance(one, other) <= _REPRODUCED for one, other in pairs)
