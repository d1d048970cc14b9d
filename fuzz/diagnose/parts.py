"""A case for a backend that computes with complex numbers, but takes and gives only real ones."""

from collections.abc import Collection
from dataclasses import replace

from fuzz.backends.protocol import Ability
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Step
from fuzz.case.policy import policy_for
from fuzz.eager.run import Run
from fuzz.reducer.edits import with_values


def in_parts(case: Case, eager: Run, spec: Spec, kept: Collection[str] | None = None) -> Case:
    """A complex leaf is made from two real ones, and a complex output is viewed as pairs, under its own name.

    The reducer can then cut a program anywhere. The case itself comes back if it needs none of this.
    The leaves and outputs in `kept` stay complex. By default, all do in a model, and none in a plain case.
    """
    if kept is None:
        kept = {*case.tensors, *case.outputs} if policy_for(case).keeps_interface else ()
    leaves, outputs = (
        [name for name in names if kind(eager.types[name].dtype) == "complex" and name not in kept]
        for names in (case.tensors, case.outputs)
    )
    abilities = resolve(spec).abilities()
    if not (leaves or outputs) or Ability.COMPLEX in abilities or Ability.COMPLEX_INSIDE not in abilities:
        return case
    if leaves and (case.calls or case.states):
        return case
    tensors, steps = {name: tensor for name, tensor in case.tensors.items() if name not in leaves}, list(case.steps)
    for name in leaves:
        parts = {f"{name}_{part}": getattr(eager.values[name].resolve_conj(), part) for part in ("real", "imag")}
        tensors |= {key: with_values(case.tensors[name], values) for key, values in parts.items()}
        steps.insert(0, Step(name, "aten.complex.default", [f"%{key}" for key in parts]))
    whole = {name: f"{name}_complex" for name in outputs}
    steps = [step.renamed(whole) for step in steps]
    for name, inner in whole.items():
        if eager.values[name].is_conj():  # conjugation is lazy, and a clone resolves it
            steps.append(Step(f"{name}_resolved", "aten.clone.default", [f"%{inner}"]))
            inner = f"{name}_resolved"
        steps.append(Step(name, "aten.view_as_real.default", [f"%{inner}"]))
    return replace(case, tensors=tensors, steps=steps)
