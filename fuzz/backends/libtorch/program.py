"""How a case is given to the executor, by the worker and by a reproducer alike."""

from dataclasses import replace

from fuzz.case.model import Case, Role

CALLS = 3  # the executor profiles two calls, then optimises


def tracked_as_inputs(case: Case) -> Case:
    tensors = {name: replace(it, role=Role.INPUT) if it.requires_grad else it for name, it in case.tensors.items()}
    return replace(case, tensors=tensors)
