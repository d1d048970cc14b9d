"""Several cases as one program. They share no value, and each is judged on its own part of the answer."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from fuzz.backends.messages import Call, Failure, Observation, Reply, Request
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case
from fuzz.case.outcomes import Outcome
from fuzz.eager.run import Run
from fuzz.findings.identity import Identity
from fuzz.findings.leads import lead_in
from fuzz.findings.symptom import headline, symptom_of
from fuzz.findings.trigger import Node, Trigger

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Member:
    """A case with one call, as the backend takes it."""

    case: Case
    eager: Run
    #: The same program with other inputs of the same types, for each further call that it takes part in.
    further: list[tuple[Case, Run]] = field(default_factory=list)


def can_share_a_program(case: Case, eager: Run) -> bool:
    """False for what converters handle for the program as a whole, so that other cases would change what is tested.

    That is dynamic axes, state, gradients, names in the module, control flow, a write to an input, and having no input.
    """
    if case.calls or case.states or case.tracked or case.has_names or case.has_control_flow or not case.inputs:
        return False
    return not any(tensor.varies() or eager.values[name]._version for name, tensor in case.tensors.items())


class Pack:
    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self._outputs = _spans([len(member.case.outputs) for member in members])
        self._steps = _spans([len(member.case.steps) for member in members])
        steps, outputs = [], []
        for position, member in enumerate(members):
            names = [*member.case.tensors, *(name for step in member.case.steps for name in step.outs)]
            renaming = {name: _name(position, name) for name in names}
            steps += [step.renamed(renaming) for step in member.case.steps]
            outputs += [renaming[name] for name in member.case.outputs]
        tensors = _merged([member.case.tensors for member in members])
        calls = [self._further_inputs(call) for call in range(max(len(member.further) for member in members))]
        self.case = Case(tensors, steps, outputs, calls=calls)

    def request(self, spec: Spec) -> Request:
        types = _merged([member.eager.types for member in self.members])
        return Request(self.case, dict(spec.options), types, calls=[Call(inputs, types) for inputs in self.case.calls])

    def is_answered_by(self, seen: Observation) -> bool:
        """Whether the answer to a call can be divided between the members."""
        has_outputs = seen.outputs is not None and len(seen.outputs) == len(self.case.outputs)
        return seen.reply == Reply.RAN and has_outputs and not (seen.gap or seen.miscount)

    def part_of(self, seen: Observation, position: int) -> Observation:
        """What the backend would have answered for this member alone, if the others make no difference."""
        assert seen.outputs is not None
        outputs, steps, case = self._outputs[position], self._steps[position], self.members[position].case
        delegated = seen.delegated
        if delegated is not None:
            own = [index for index in delegated if index in steps]
            delegated = [] if set(own) <= set(seen.removed) else [index - steps.start for index in own]
        return Observation(
            seen.outputs[outputs.start : outputs.stop],
            echoes={name: echo for name in case.tensors if (echo := seen.echoes.get(_name(position, name)))},
            delegated=delegated,
            fallback=seen.fallback,
        )

    def suspects(self, failure: Failure) -> list[Member]:
        """The members that a failure points to: by an output, by a step, or by naming one of their ops."""
        if failure.output is not None:
            return [member for member, span in zip(self.members, self._outputs, strict=True) if failure.output in span]
        named = set(named_steps(self.case, failure))
        return [member for member, span in zip(self.members, self._steps, strict=True) if not named.isdisjoint(span)]

    def _further_inputs(self, call: int) -> dict[str, Array]:
        """A member with no inputs for this call gets its first ones again."""
        cases = [member.further[call][0] if call < len(member.further) else member.case for member in self.members]
        return {
            name: Array(dtype=given.dtype, shape=given.shape, data=given.data, bytes=given.bytes, strides=given.strides)
            for name, given in _merged([case.inputs for case in cases]).items()
        }


def named_steps(case: Case, failure: Failure) -> list[int]:
    """The failure's own step, or else all steps with the op that it names. It is a hint, and never evidence."""
    if failure.step is not None:
        return [failure.step]
    nodes = tuple(Node(step.name, place=index) for index, step in enumerate(case.steps))
    symptom = symptom_of(Outcome.ERROR, failure, "", "", "")
    lead = lead_in(Identity(symptom, Trigger(nodes)), headline(failure.message))
    return [node.place for node in nodes if lead and node.op == lead.op]


def _name(position: int, name: str) -> str:
    return f"p{position}_{name}"


def _merged(tables: Sequence[dict[str, Value]]) -> dict[str, Value]:
    return {_name(position, name): value for position, table in enumerate(tables) for name, value in table.items()}


def _spans(lengths: Sequence[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise(itertools.accumulate(lengths, initial=0))))
