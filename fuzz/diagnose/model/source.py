"""The source of a user's model: its file and settings, and a recording of each call that its conversion will get."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import torch

from fuzz.backends.exported.ports import exported_ports
from fuzz.backends.interface import Interface
from fuzz.case.model import USER_MODEL, Case, CaseError
from fuzz.diagnose.model import sizes
from fuzz.diagnose.model.frozen import FrozenValues
from fuzz.diagnose.model.input_kinds import inputs_of
from fuzz.diagnose.model.other_inputs import other_inputs
from fuzz.diagnose.model.reads import WatchedRun, undisturbed, watch, work_limit
from fuzz.diagnose.model.recorded import Example, Purpose, RecordedCall, record_call, run_seeded, stays_finite
from fuzz.diagnose.model.training import training_mode
from fuzz.eager.models import EXAMPLES, FlatModule, Model, load_model, run_on_eager
from fuzz.eager.recording import Recording
from fuzz.eager.strides import copy_of
from fuzz.oracle.differences import distance

SAY_WHICH_INPUTS = f'give the inputs that matter as "{EXAMPLES}"'

_STATEFUL_CALLS = 3  # the second shows whether state is kept, and the third whether it is kept again
_CALLS_FOR_HIDDEN_STATES = 8, 66  # the least and the most; a state that cannot be read back shows only in later outputs
_AFFORDABLE = 2**27  # elements that one call may compute, or four times as many as the example does
_GROWTH = 1.5  # the exponent by which work is taken to grow with the inputs; attention makes it more than linear
_FOR_OTHER_DATA = 2**24  # elements that the calls on other data may compute and read together, if there are several
_SAME_OUTPUTS = 1e-4  # the largest distance, relative to an output's scale, at which two runs count as equal


@dataclass(frozen=True)
class ModelSource:
    """All that is known about a user's model beyond its case. None of it is ever saved in a case."""

    target: str  # FILE.py:FUNCTION, or a saved model
    package: str  # a converted model to compare with the module, instead of converting it
    interface: Interface  # the user's settings for the converter
    calls: list[RecordedCall]  # in the order in which they are made. Those on inputs that we made come last
    unchecked: list[str]  # each could hide a fault, so a model with any does not pass
    _: KW_ONLY
    watched: WatchedRun  # the first call, with the values that Python read from its data
    min_snr: float | None = None  # as in `ModelFile`
    notes: list[str] = field(default_factory=list)  # limits of the check that hide no fault
    takes_more_calls: bool = True  # False if a further call would have no reference
    frozen: FrozenValues | None = None  # if Python reads values from the data

    @property
    def recording(self) -> Recording:
        """That of the first call. It has the user's source line for each step."""
        return self.calls[0].recording

    @property
    def case(self) -> Case:
        return replace(self.recording.case, origin=USER_MODEL)

    @property
    def given_calls(self) -> list[RecordedCall]:
        return [call for call in self.calls if not call.is_made]

    @contextlib.contextmanager
    def after_calls(self, module: FlatModule, count: int | None = None) -> Iterator[None]:
        """In the block, the module's states are as the first `count` calls leave them, or as all do."""
        with module.unchanged():
            for call in self.calls[:count] if self.recording.states else ():
                run_on_eager(module, list(map(copy_of, call.inputs)))
            yield


def load_source(target: str, interface: Interface, package: str = "", converts: bool = True) -> ModelSource:
    """Runs the model on eager PyTorch, once for each input, size and state that it is to be checked at.

    Unless the backend `converts` the model, it runs each call's recording, so any size and any buffer will do.
    """
    model = load_model(target)
    if not interface.inputs and isinstance(model.captured, torch.export.ExportedProgram):
        interface = replace(interface, inputs=exported_ports(model.captured))
    examples = model.module.example_inputs()
    with model.module.unchanged():
        first = _call_at(model, interface, sizes.first_shapes(interface.inputs, examples), 0)
    first = replace(first, repeats=_repeats(model.module, first))
    watched = watch(model.module, first.inputs, [*first.recording.states.values(), *first.recording.forgotten])
    gaps = list(interface.unchecked)
    source = ModelSource(target, package, interface, [first], gaps, watched=watched, takes_more_calls=first.repeats)
    if converts and (lost := _lost_buffers(first.recording, watched)):
        gap = f"further calls: the model changes its buffer {lost}, which is not among the converter's states"
        source = replace(source, unchecked=[*gaps, gap], takes_more_calls=False)
    if source.takes_more_calls:
        source = _with_other_sizes(source, model)
        source = _with_examples(source, model, converts) if model.examples else with_other_data(source, model)
    checks_gradients = not converts and any(example.requires_grad for example in examples)
    if not checks_gradients and (training := training_mode(model.module, source.calls)):
        return replace(source, unchecked=[training])  # it is also why a batch norm changes its buffers
    return source


def with_other_data(source: ModelSource, model: Model) -> ModelSource:
    """Adds calls on other data of the example's kind. A large model gets only one."""
    module, first, calls = model.module, source.calls[0], list(source.calls)
    cost = max(first.work, source.watched.work) + sum(tensor.size for tensor in first.case.tensors.values())

    def recorded(examples: Sequence[Example]) -> RecordedCall | None:
        """The first of these for which eager has a result that a backend can be held to."""
        for example in examples:
            if source.watched.reads and watch(module, example.inputs, most_work=work_limit(cost)).outputs is None:
                continue  # eager rejects it, or a loop on its values does not end
            with undisturbed(module), contextlib.suppress(CaseError):
                call = record_call(module, example, source.interface.states, Purpose.MADE)
                if call.undefined <= first.undefined and stays_finite(first.eager.outputs, call.eager.outputs):
                    return call
        return None

    with source.after_calls(module):
        variations = other_inputs(inputs_of(first, source.interface.inputs))
        for call in itertools.islice(filter(None, map(recorded, variations)), max(1, _FOR_OTHER_DATA // max(1, cost))):
            calls.append(call)
            if first.recording.states:
                run_on_eager(module, list(map(copy_of, call.inputs)))
    return replace(source, calls=calls)


def _with_examples(source: ModelSource, model: Model, converts: bool) -> ModelSource:
    """Adds the user's further examples. Raises `CaseError` if eager rejects one."""
    calls, unchecked, interface = list(source.calls), list(source.unchecked), source.interface
    with source.after_calls(model.module):
        for index, inputs in enumerate(model.examples):
            name = f"{EXAMPLES}[{index}]"
            try:
                if converts and (misfit := sizes.misfit(inputs, calls[0].shapes, interface.inputs)):
                    with model.module.unchanged():
                        run_on_eager(model.module, list(map(copy_of, inputs)))
                    unchecked.append(f"{name}, which the converted model does not take: {misfit}")
                else:
                    example = Example(sizes.as_given(inputs, interface.inputs), f"on {name}")
                    calls.append(record_call(model.module, example, interface.states, Purpose.EXAMPLE))
            except CaseError as error:
                raise CaseError(f"{name}: {error}") from None
    return replace(source, calls=calls, unchecked=unchecked)


def _with_other_sizes(source: ModelSource, model: Model) -> ModelSource:
    """Adds a call at each other size that the user declared, and enough calls to show how states are kept."""
    first, interface = source.calls[0], source.interface
    calls, notes, exponent = list(source.calls), list(source.notes), _GROWTH

    def growth(shapes: sizes.Shapes) -> float:
        return max(math.prod(new) / max(1, math.prod(old)) for new, old in zip(shapes, first.shapes, strict=True))

    def affordable(shapes: sizes.Shapes) -> bool:
        return first.work * growth(shapes) ** exponent <= max(_AFFORDABLE, 4 * first.work)

    def call_at(shapes: sizes.Shapes) -> bool:
        try:
            calls.append(_call_at(model, interface, shapes, len(calls)))
        except CaseError as error:
            notes.append(f"it was not called at {sizes.text_of(shapes)}, where {str(error).splitlines()[0][:160]}")
            return False
        return True

    others = sizes.other_shapes(interface.inputs, first.shapes, affordable)
    too_large = []
    with source.after_calls(model.module):
        for shapes in others.shapes:
            call_at(shapes)
        while len(calls) < _calls_needed(source) and call_at(first.shapes):  # a cache that is full takes no more
            pass
        largest = max(calls, key=lambda call: call.work)
        if largest is not first and first.work and growth(largest.shapes) >= 2:  # now it can be measured
            exponent = max(1, math.log(largest.work / first.work, growth(largest.shapes)))
        for shapes in others.too_large:
            if affordable(shapes):
                call_at(shapes)
            else:
                too_large.append(f"the declared size {sizes.text_of(shapes)}, which is too large to evaluate")
    if others.is_unbounded:
        notes.append(f"a size has no upper bound, and was tried up to {sizes.text_of(largest.shapes)}")
    if model.examples:  # they say which sizes matter
        return replace(source, calls=calls, notes=[*notes, *(f"it was not called at {line}" for line in too_large)])
    unchecked = [f"{line}: declare smaller sizes, or {SAY_WHICH_INPUTS}" for line in too_large]
    return replace(source, calls=calls, notes=notes, unchecked=[*source.unchecked, *unchecked])


def _calls_needed(source: ModelSource) -> int:
    """A value in a delay line or a ring buffer may reach an output only after as many calls as that is long."""
    states, (least, most) = source.case.states.values(), _CALLS_FOR_HIDDEN_STATES
    if not states or not source.interface.hides_states:
        return _STATEFUL_CALLS if states else 1
    longest = max(max(state.shape, default=1) for state in states)
    return max(least, min(longest + 2, most, _AFFORDABLE // max(1, source.calls[0].work)))


def _call_at(model: Model, interface: Interface, shapes: sizes.Shapes, number: int) -> RecordedCall:
    inputs = sizes.inputs_at(shapes, model.module.example_inputs(), interface.inputs, number)
    label = f"in call {number + 1}" if interface.states else f"at {sizes.text_of(shapes)}"
    return record_call(model.module, Example(inputs, label), interface.states)


def _lost_buffers(recording: Recording, watched: WatchedRun) -> str:
    """The buffers that one call writes and the next uses, but that the converted model does not keep."""
    used = watched.output_sources.union(*(read.sources for read in watched.reads))
    if watched.outputs is not None and not recording.states and used.isdisjoint(recording.forgotten):
        return ""
    return ", ".join(sorted(recording.forgotten, key=lambda name: name not in used)[:3])


def _repeats(module: FlatModule, call: RecordedCall) -> bool:
    """Whether the module and its recording give the same outputs on two runs in a row."""
    torch.manual_seed(0)
    with module.unchanged():
        again = run_on_eager(module, list(map(copy_of, call.inputs)))
        pairs = [
            *zip(call.recording.outputs, call.eager.outputs, strict=True),
            *zip(call.recording.outputs, run_seeded(call.case).outputs, strict=True),
            *zip(call.recording.outputs, again, strict=False),
        ]
        return all(one.shape == other.shape and distance(one, other) <= _SAME_OUTPUTS for one, other in pairs)
