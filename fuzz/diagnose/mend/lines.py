"""A rewritten case as lines to paste."""

from fuzz.case.model import Case
from fuzz.eager.spelling import step_lines, tensor_source, variable

NEW_CONSTANT = "constant_"  # starts the name of each tensor that a rewrite brought in


def rewrite_lines(case: Case) -> str:
    """They read the original's tensors by their names, and define the constants that they add."""
    added = {name: each for name, each in case.tensors.items() if name.startswith(NEW_CONSTANT)}
    return "\n".join([*(f"{variable(name)} = {tensor_source(it)}" for name, it in added.items()), *step_lines(case)])
