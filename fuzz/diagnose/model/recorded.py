"""One call of a user's model: its inputs, its recording, and eager's results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import torch

from fuzz.case.calls import each_call
from fuzz.case.model import USER_MODEL, Case
from fuzz.diagnose.calls import EagerCall
from fuzz.diagnose.model.sizes import Shapes
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.eager.recording import Recording
from fuzz.eager.run import Run, run_once
from fuzz.eager.uninitialised import call_zeroed

CASTS = ("to", "_to_copy", "type_as")


class Purpose(Enum):
    DECLARED = auto()  # the example, or the like of it at a size or in a state that the user declared
    EXAMPLE = auto()  # one of the user's further examples
    MADE = auto()  # other data of the example's kind. It may be outside what the model is meant for
    PROBE = auto()  # made too, but it takes another path than the example, so it must be judged


@dataclass(frozen=True)
class Example:
    inputs: Sequence[torch.Tensor]
    label: str  # names it in a message, as "on the example times 4"


@dataclass(frozen=True, kw_only=True)
class RecordedCall(EagerCall):
    """To save memory, `eager` has no intermediate values."""

    recording: Recording
    inputs: Sequence[torch.Tensor]
    purpose: Purpose
    #: The steps, by op and source line, that gave NaN or cast a number to an integer type that cannot hold it.
    undefined: frozenset[tuple[str, str]] = frozenset()

    @property
    def shapes(self) -> Shapes:
        return tuple(tuple(tensor.shape) for tensor in self.inputs)

    @property
    def is_made(self) -> bool:
        return self.purpose in (Purpose.MADE, Purpose.PROBE)

    @property
    def work(self) -> int:
        """The number of elements that it computes."""
        return sum(array.size for name, array in self.eager.types.items() if name not in self.case.tensors)


def record_call(
    module: FlatModule, example: Example, states: Sequence[str], purpose: Purpose = Purpose.DECLARED
) -> RecordedCall:
    """Raises `CaseError` if eager rejects the inputs. The call may change the module's buffers."""
    torch.manual_seed(0)
    recording = record_model(module, example.inputs, states)
    case = each_call(replace(recording.with_custom_ops or recording.case, origin=USER_MODEL))[0]
    eager = run_seeded(case)
    undefined = _undefined(recording, eager)
    eager = replace(eager, values={name: eager.values[name] for name in case.tracked})
    return RecordedCall(
        case, eager, example.label, recording=recording, inputs=example.inputs, purpose=purpose, undefined=undefined
    )


def run_seeded(case: Case) -> Run:
    torch.manual_seed(0)
    return run_once(case, caller=call_zeroed)


def stays_finite(before: Sequence[torch.Tensor], after: Sequence[torch.Tensor]) -> bool:
    """Whether the outputs `after` have NaN, or an infinity, only if those `before` have."""
    return all(
        any(test(output).any() for output in before) or not any(test(output).any() for output in after)
        for test in (torch.isnan, torch.isinf)
    )


def _undefined(recording: Recording, eager: Run) -> frozenset[tuple[str, str]]:
    def is_undefined(op: str, operands: list[str], name: str) -> bool:
        result = eager.values[name]
        if result.is_floating_point() or result.is_complex():
            return result._base is None and bool(result.sum().isnan() and result.isnan().any())
        given = eager.values[operands[0]] if op in CASTS and result.dtype != torch.bool else None
        return given is not None and given.is_floating_point() and bool((given.trunc() != result).any())

    return frozenset(
        (step.op, recording.lines.get(name, ""))
        for step in recording.case.steps
        for name in step.outs
        if name in eager.types and is_undefined(step.name, step.operands, name)
    )
