"""Compares what a case needs with what a backend can do."""

from dataclasses import replace

from fuzz.backends.messages import Shortfall
from fuzz.backends.protocol import Ability
from fuzz.backends.registry import ResolvedBackend
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Role
from fuzz.case.outcomes import Outcome
from fuzz.case.policy import policy_for
from fuzz.case.strides import is_contiguous
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.layout import without_strides

_VIEWS = {"aten.view.default": "aten.reshape.default", "aten.view_as.default": "aten.reshape_as.default"}


def missing_ability(case: Case, backend: ResolvedBackend) -> Verdict | None:
    """The verdict on a case that cannot be sent to this backend at all. None if it can."""
    abilities = backend.abilities()
    if lack := _lack_for_tensors(case, abilities):
        return Verdict(Outcome.UNCHECKED, f"{backend.spec.name} {lack}", shortfall=Shortfall.ABILITY)
    if lack := _lack_for_steps(case, abilities):
        shortfall = Shortfall.LOWERING if policy_for(case).skips_unlowered_steps else Shortfall.ABILITY
        return Verdict(Outcome.UNCHECKED, f"{backend.spec.name} {lack}", shortfall=shortfall)
    return None


def as_taken_by(case: Case, backend: ResolvedBackend) -> Case:
    """A model's recording for this backend. One whose interface has no strides gets the user's tensors by value."""
    if Ability.STRIDES in backend.abilities() or not case.has_strides:
        return case
    plain = without_strides(case)
    try:
        run_case(plain)
    except CaseError:  # some view was possible only with the user's strides
        return replace(plain, steps=[replace(step, op=_VIEWS.get(step.op, step.op)) for step in plain.steps])
    return plain


def strides_not_taken(case: Case, backend: ResolvedBackend) -> list[str]:
    """What goes unchecked because a model's input is not contiguous, and the backend can take only its values."""
    if Ability.STRIDES in backend.abilities():
        return []
    return [
        f"the strides {tensor.strides} of the input {name}, since {backend.spec.name} takes no tensor with strides; "
        "if you feed it a contiguous copy, give that as the example"
        for name, tensor in case.inputs.items()
        if not is_contiguous(tensor.shape, tensor.strides)
    ]


def _lack_for_tensors(case: Case, abilities: frozenset[Ability]) -> str:
    tensors = case.tensors.values()
    if case.states and not {Ability.STATE, Ability.CALLS} <= abilities:
        return "keeps no state between calls"
    fed = (tensor for tensor in tensors if tensor.role != Role.CONSTANT or Ability.COMPLEX_INSIDE not in abilities)
    if Ability.COMPLEX not in abilities and any(kind(tensor.dtype) == "complex" for tensor in fed):
        return "takes no complex tensors"
    if Ability.CALLS not in abilities and any(tensor.flexible for tensor in tensors):
        return "compiles no program with flexible axes"
    if Ability.STRIDES not in abilities and case.has_strides:
        return "takes no tensor with strides"
    if Ability.NAMES not in abilities and case.has_names:
        return "takes no parameter or buffer by name"
    return ""


def _lack_for_steps(case: Case, abilities: frozenset[Ability]) -> str:
    if Ability.QUANTISED not in abilities and case.is_quantised:
        return "takes no quantised op and no uint16"
    if Ability.COMPLEX_SCALARS not in abilities and case.has_complex_scalars:
        return "takes no complex scalar"
    if Ability.CONTROL_FLOW not in abilities and case.has_control_flow:
        return "takes no cond and no loop"
    return ""
