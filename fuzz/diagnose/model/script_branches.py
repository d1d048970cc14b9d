"""Finds the `if` statements in a scripted module that its data decides. A converter keeps both sides of each."""

from collections.abc import Iterator
from typing import Any

import torch

from fuzz.eager.places import line_in_script

_READ_VALUES = ("Bool", "Float", "Int", "allclose", "equal", "is_nonzero", "item")


def branch_lines(module: torch.nn.Module) -> list[str]:
    """Of the module, or of its scripted parts. Leaves out an `if` that gives no tensor, such as an assertion."""
    if not (isinstance(module, torch.jit.ScriptModule) and hasattr(module, "forward")):
        return list(dict.fromkeys(line for child in module.children() for line in branch_lines(child)))
    lines = (
        line_in_script(node.sourceRange()) or "a scripted `if`"
        for node in _nodes(module.inlined_graph)
        if node.kind() == "prim::If" and any(map(_is_tensor, node.outputs())) and _reads_values(node.input())
    )
    return list(dict.fromkeys(lines))


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)


def _is_tensor(value: Any) -> bool:
    return isinstance(value.type(), torch.TensorType)


def _reads_values(condition: Any) -> bool:
    """Whether it is computed from a tensor's values, and not only from sizes."""
    pending, seen = [condition], set[int]()
    while pending:
        node = pending.pop().node()
        operands = [*node.inputs(), *(result for block in node.blocks() for result in block.outputs())]
        if node.kind().removeprefix("aten::") in _READ_VALUES and any(map(_is_tensor, operands)):
            return True
        pending += [value for value in operands if not _is_tensor(value) and value.unique() not in seen]
        seen.update(value.unique() for value in operands)
    return False
