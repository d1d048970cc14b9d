"""The kinds of step that steering tells apart. Needs no torch.

A step has two keys: its trigger under the options that select code (`export cumsum.negdim`), and that with its
operands' ranks and roles. The fine key decides where it has been seen, and the coarse one elsewhere.
"""

from collections.abc import Mapping

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case
from fuzz.findings.trigger import Trigger

_FINE = " | "


def steering_keys(case: Case, types: Mapping[str, Array], trigger: Trigger, spec: Spec) -> dict[int, str]:
    """The fine keys, by the place of their step."""
    options = find_backend(spec.name).options(spec)
    context = [spec.options[key] for key, option in options.items() if option.selects_code]
    context += ["grad"] * bool(case.tracked)
    constants, keys = case.constants, {}
    for node in trigger.steps:
        step = case.steps[node.place]
        operands = [f"{len(types[name].shape)}{'c' * (name in constants)}" for name in step.operands if name in types]
        fine = [step.op.rpartition(".")[2], *operands[:2]]
        keys[node.place] = f"{' '.join([*context, str(node)])}{_FINE}{' '.join(fine)}"
    return keys


def coarse(key: str) -> str:
    return key.partition(_FINE)[0]


def chance_to_cut(chances: Mapping[str, float], key: str) -> float:
    return chances.get(key, chances.get(coarse(key), 0))
