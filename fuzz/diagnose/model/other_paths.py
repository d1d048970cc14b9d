"""Looks for inputs on which a model takes another path than on its example, and says which paths stay unchecked."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import torch

from fuzz.backends.interface import EXPORT, TRACE
from fuzz.case.model import CaseError
from fuzz.diagnose.model.frozen import FrozenValues
from fuzz.diagnose.model.input_kinds import inputs_of
from fuzz.diagnose.model.probes import probes
from fuzz.diagnose.model.reads import undisturbed, watch, work_limit
from fuzz.diagnose.model.recorded import Example, Purpose, RecordedCall, record_call, stays_finite
from fuzz.diagnose.model.script_branches import branch_lines
from fuzz.diagnose.model.source import SAY_WHICH_INPUTS, ModelSource
from fuzz.eager.arrays import to_torch
from fuzz.eager.models import FlatModule, Model, load_model
from fuzz.eager.traces import original_of

_FOR_A_SCRIPT = 2**29  # elements that the search for the other paths of a scripted module may compute


def with_other_paths(source: ModelSource, method: str) -> ModelSource:
    """`method` is how the backend captures the model. It is empty for one that runs a recording."""
    model, states = load_model(source.target), list(source.recording.states.values())
    if not source.takes_more_calls:
        return source
    if isinstance(model.captured, torch.jit.ScriptModule):
        return _in_users_torchscript(source, model)
    is_exported = method == EXPORT or model.captured is not None
    if source.watched.outputs is None and not is_exported:
        gap = f"whether the model's path depends on its data, since following it raises {source.watched.error}"
        return source if model.examples else replace(source, unchecked=[*source.unchecked, gap])
    if source.watched.reads and (lines := branch_lines(model.module.wrapped)):
        source = _with_script_paths(source, model, lines)
    if not any(read.is_branch or not is_exported for read in source.watched.reads):
        return source
    frozen = FrozenValues(model.module, model.module.example_inputs(), states)
    if is_exported:
        frozen.keep_only_branches()
    elif method == TRACE:
        frozen.compare_with_trace()
    return _searched(source, model, frozen)


def _searched(source: ModelSource, model: Model, frozen: FrozenValues) -> ModelSource:
    """Adds a call on the inputs that show a trace to be wrong. Without a trace, adds one for each other path."""
    first, has_the_trace = source.calls[0], frozen.has_trace and not source.package
    given = [Example(call.inputs, call.label) for call in source.given_calls]
    inputs = inputs_of(first, source.interface.inputs)
    made = probes(inputs, frozen.inputs_read, frozen.first.thresholds)
    with source.after_calls(frozen.module):
        found = frozen.search(given, exhaustive=True) if model.examples else frozen.search(itertools.chain(given, made))
        known = {read.line for read in frozen.first.reads}
        for path in () if frozen.has_trace or model.examples else found.other_paths:  # it grows with nested branches
            inner = frozen.behind(path, known)
            known.update(read.line for read in inner.first.reads)
            nested = inner.search(probes(inputs, inner.inputs_read, inner.first.thresholds))
            found.other_paths += nested.other_paths
            found.open_lines += nested.open_lines
    wanted = [found.witness] if found.witness else []
    if not has_the_trace:
        wanted += [example for example in found.other_paths if example is not found.witness]
    if frozen.module is model.module and not first.recording.states:  # else its calls have another reference
        wanted = [example for example in wanted if not any(example is known for known in given)]
    source = _with_probes(replace(source, frozen=frozen), frozen.module, wanted)
    if found.open_lines:
        return _with_open_paths(source, model, found.open_lines)
    if found.witness or not frozen.lines:
        return source
    note = f"the data decides the path at {', '.join(frozen.lines)}, so another path was tried too"
    return replace(source, notes=[*source.notes, note])


def _with_open_paths(source: ModelSource, model: Model, lines: Sequence[str]) -> ModelSource:
    if model.examples:
        note = f"the data decides the path at {', '.join(lines)}, and only the paths of your examples were checked"
        return replace(source, notes=[*source.notes, note])
    gap = f"the other paths at {', '.join(lines)}, where the data decides. No input that was tried takes them"
    return replace(source, unchecked=[*source.unchecked, f"{gap}: {SAY_WHICH_INPUTS}"])


def _with_probes(source: ModelSource, module: FlatModule, examples: Sequence[Example]) -> ModelSource:
    """They go before the other calls on made inputs, which are harder to describe, unless a state fixes the order."""
    if not examples:
        return source
    added, unchecked = list[RecordedCall](), list(source.unchecked)
    with undisturbed(module), source.after_calls(module):
        for example in examples:
            try:
                added.append(record_call(module, example, source.interface.states, Purpose.PROBE))
            except CaseError as error:
                unchecked.append(f"the path that the model takes {example.label}: {error}")
    position = len(source.calls if source.recording.states else source.given_calls)
    return replace(source, calls=[*source.calls[:position], *added, *source.calls[position:]], unchecked=unchecked)


def _in_users_torchscript(source: ModelSource, model: Model) -> ModelSource:
    """A trace is compared with its module if the user's function made it, and the two agree on its inputs."""
    if original := original_of(model.captured):
        module = FlatModule(original.module, original.args, original.kwargs)
        frozen = FrozenValues(module, module.example_inputs(), list(source.recording.states.values()))
        if frozen.compare_with_trace(own=model.module):
            return _searched(source, model, frozen)
    if source.watched.reads and (lines := branch_lines(model.captured)):
        return _with_script_paths(source, model, lines)
    note = "it is compared with the TorchScript that you gave; if that is a trace, give the module to check the tracing"
    return replace(source, unchecked=[*source.unchecked, *_frozen_inputs(source)], notes=[*source.notes, note])


def _with_script_paths(source: ModelSource, model: Model, lines: Sequence[str]) -> ModelSource:
    """Only the ops that ran show which side an `if` took, so each of the `lines` must add a sequence of ops."""
    if model.examples:
        return _with_open_paths(source, model, lines)
    first, states = source.watched, list(source.recording.states.values())
    inputs = inputs_of(source.calls[0], source.interface.inputs)
    made, paths = probes(inputs, range(len(inputs)), first.thresholds), dict[int, Example]()
    with source.after_calls(model.module):
        for example in itertools.islice(made, 1 + _FOR_A_SCRIPT // first.work):
            run = watch(model.module, example.inputs, states, most_work=work_limit(first.work))
            if run.outputs and run.origin.path != first.origin.path and stays_finite(first.outputs or (), run.outputs):
                paths.setdefault(run.origin.path, example)
            if len(paths) == len(lines):
                break
    source = _with_probes(source, model.module, list(paths.values()))
    return source if len(paths) == len(lines) else _with_open_paths(source, model, lines)


def _frozen_inputs(source: ModelSource) -> list[str]:
    """For a trace without its module. All that shows is an input that it ignores, or holds a copy of."""
    first, watched, found = source.calls[0], source.watched, []
    constants = [tensor for name, tensor in first.case.tensors.items() if name not in first.case.inputs]
    for index, (tensor, given) in enumerate(zip(first.case.inputs.values(), first.inputs, strict=True)):
        alike = [to_torch(other) for other in constants if (other.shape, other.dtype) == (tensor.shape, tensor.dtype)]
        is_ignored = watched.outputs is not None and index not in watched.output_sources
        is_copied = any(map(given.equal, alike)) and bool((given != given.flatten()[:1]).any())
        if is_copied or (is_ignored and (alike or not watched.output_sources)):
            found.append(
                f"input {index}, which the trace seems to hold as a constant, as after `.data` or `.numpy()`: "
                "give the module instead of its trace"
            )
    return found
