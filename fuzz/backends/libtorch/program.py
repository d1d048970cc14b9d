"""How a case is given to the executor, both by the worker and by a reproducer."""

from dataclasses import replace

from fuzz.case.model import Case

CALLS = 3  # the executor profiles two calls, then optimises


def tracked_as_inputs(case: Case) -> Case:
    tensors = {name: tensor.as_input() if tensor.requires_grad else tensor for name, tensor in case.tensors.items()}
    return replace(case, tensors=tensors)
