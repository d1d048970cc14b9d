"""Finds out whether a model was left in training mode, where that changes what it does."""

import bisect
from collections.abc import Sequence
from typing import Any

import torch

from fuzz.case.model import Step
from fuzz.diagnose.model.reads import undisturbed
from fuzz.diagnose.model.recorded import RecordedCall
from fuzz.eager.models import FlatModule
from fuzz.eager.strides import copy_of
from fuzz.oracle.differences import distance

_SAME = 1e-4  # the largest distance between equal outputs; some layers have a faster kernel for inference


def training_mode(module: FlatModule, calls: Sequence[RecordedCall]) -> str:
    """What is not checked because of training mode. Empty if nothing behaves differently in it."""
    recording = calls[0].recording
    layers = [(name, layer) for name, layer in module.wrapped.named_modules() if getattr(layer, "training", False)]
    if step := next(filter(_trains, recording.case.steps), None):
        place = recording.places.get(step.outs[0])
        what = f"{step.name} at {place}" if place else step.name
    elif name := _first_that_differs(module, layers, calls):
        what = name
    else:
        return ""
    advice = "call .eval() on the model before you convert it"
    if not layers or isinstance(module.wrapped, torch.jit.ScriptModule):
        advice = "call .eval() on the model before you trace or export it, and give such a call training=self.training"
    return f"the model as it is meant to run, because {what} is in training mode: {advice}"


def _trains(step: Step) -> bool:
    """The flags are in the ops too, which is all that a trace or an exported program has."""
    if "dropout" in step.name and len(step.args) == 3:
        return bool(step.args[1] and step.args[2])
    if "batch_norm" in step.name and len(step.args) >= 8:
        return bool(step.args[3]) and step.args[5] is True  # without running statistics, both modes use the batch's
    return False


def _first_that_differs(module: FlatModule, layers: list[tuple[str, Any]], calls: Sequence[RecordedCall]) -> str:
    if not layers:
        return ""
    modules = [layer for _, layer in layers]
    for call in (call for call in calls if call.shapes == calls[0].shapes):
        training = _behaviour(module, call, [])

        def differs(last: int, call: RecordedCall = call, training: list[torch.Tensor] = training) -> bool:
            return not _is_same(training, _behaviour(module, call, modules[: last + 1]))

        if differs(len(layers) - 1):
            name, layer = layers[bisect.bisect_left(range(len(layers) - 1), True, key=differs)]
            return f"{name} ({type(layer).__name__})" if name else type(layer).__name__
    return ""


def _behaviour(module: FlatModule, call: RecordedCall, in_eval: Sequence[torch.nn.Module]) -> list[torch.Tensor]:
    """The outputs, the buffers, and the random generator's state, which shows a layer that is only rarely dropped.

    It sets the flag and does not call `eval()`, which a user's layer may override to change its weights.
    """
    with undisturbed(module):
        try:
            for layer in in_eval:
                layer.training = False
            outputs = module(*map(copy_of, call.inputs))
        except Exception:  # whatever the user's code raises
            return []
        finally:
            for layer in in_eval:
                layer.training = True
        return [tensor.detach().clone() for tensor in (*outputs, *module.wrapped.buffers(), torch.get_rng_state())]


def _is_same(ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> bool:
    if [tensor.shape for tensor in ours] != [tensor.shape for tensor in theirs]:
        return False
    return all(distance(one, other) <= _SAME for one, other in zip(ours, theirs, strict=True))
