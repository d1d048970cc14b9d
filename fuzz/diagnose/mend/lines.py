"""Prints a rewritten case as lines to paste."""

from fuzz.case.model import Case
from fuzz.eager.spelling import step_lines, tensor_source, variable


def rewrite_lines(case: Case, original: Case) -> str:
    """Lines that read the original's tensors by name, define any new constants, and assign the original's outputs."""
    added = {name: tensor for name, tensor in case.tensors.items() if name not in original.tensors}
    lines = [*(f"{variable(name)} = {tensor_source(tensor)}" for name, tensor in added.items()), *step_lines(case)]
    outputs = dict(zip(original.outputs, case.outputs, strict=True))
    lines += [f"{variable(old)} = {variable(new)}" for old, new in outputs.items() if old != new]
    return "\n".join(lines)
