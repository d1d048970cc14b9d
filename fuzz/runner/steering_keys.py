"""The kinds of step that steering tells apart. Needs no torch.

A step has two keys: its trigger under the options that select code (`export cumsum.negdim`), and that with its
operands' ranks and roles. The fine key decides where it has been seen, and the coarse one elsewhere. Where a
backend refuses some trait in many ops, a third key (`tile *.bool`) decides for the ops that have not been seen with it.
"""

from collections.abc import Mapping, Sequence

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case
from fuzz.findings.trigger import Trigger

_FINE = " | "


def steering_keys(case: Case, types: Mapping[str, Array], trigger: Trigger, spec: Spec) -> dict[int, str]:
    """The fine keys, by the index of their step."""
    context, constants, keys = _context(spec), case.constants, {}
    if case.tracked:
        context.append("grad")

    def rank_and_role(name: str) -> str:
        rank = len(types[name].shape)
        return f"{rank}c" if name in constants else str(rank)

    for node in trigger.steps:
        step = case.steps[node.place]
        operands = [rank_and_role(name) for name in step.operands if name in types]
        fine = [step.op.rpartition(".")[2], *operands[:2]]
        keys[node.place] = f"{' '.join([*context, str(node)])}{_FINE}{' '.join(fine)}"
    return keys


def shared_keys(trigger: Trigger, spec: Spec, named: str | None = None) -> dict[int, list[str]]:
    """The third keys, by the index of their step. With `named`, only that of the refusal which has this name."""
    traits = {rule.trait for rule in resolve(spec).declared.rules if rule.trait and named in (None, rule.symptom)}
    if not traits:
        return {}
    start = " ".join([*_context(spec), "*"])
    return {node.place: [f"{start}.{trait}" for trait in node.traits if trait in traits] for node in trigger.steps}


def context_of(spec: Spec) -> str:
    """The options that choose which code converts a case."""
    return " ".join(_context(spec))


def _context(spec: Spec) -> list[str]:
    selecting = (key for key, option in resolve(spec).options().items() if option.selects_code)
    return [spec.options[key] for key in selecting if key in spec.options]


def coarse(key: str) -> str:
    return key.partition(_FINE)[0]


def chance_to_cut(chances: Mapping[str, float], key: str, shared: Sequence[str] = ()) -> float:
    return chances.get(key, chances.get(coarse(key), max((chances.get(other, 0) for other in shared), default=0)))
