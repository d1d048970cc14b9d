"""The order in which a block's ops run, and when each value can be dropped.

A variable is known by its identity: names are not unique between passes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

STATE_WRITES = frozenset({"write_state", "coreml_update_state"})


class ScheduledOp(NamedTuple):
    operation: Any
    spent: list[int]  # the block's own values that nothing reads after this op


def operands(operation: Any) -> Iterator[Any]:
    for bound in operation.inputs.values():
        if isinstance(bound, list | tuple):
            yield from bound
        else:
            yield bound


def all_operations(block: Any) -> Iterator[Any]:
    """The block's ops, including those of its inner blocks."""
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from all_operations(inner)


def is_constexpr(operation: Any) -> bool:
    return bool(operation.op_type.startswith("constexpr_"))


def schedule(block: Any) -> list[ScheduledOp]:
    """The ops that an output or a state depends on. They keep their order, but a constant is made when first read."""
    needed = set(map(id, block.outputs))
    live = []
    for operation in reversed(list(block.operations)):
        if not needed.isdisjoint(map(id, operation.outputs)) or _writes_state(operation):
            reads = _reads(operation)
            live.append((operation, reads))
            needed.update(reads)

    steps: list[ScheduledOp] = []
    last_step: dict[int, ScheduledOp] = {}
    waiting: dict[int, tuple[Any, list[int]]] = {}

    def decode(keys: list[int]) -> None:
        for key in keys:
            if key in waiting and key not in last_step:
                add_step(*waiting[key])

    def add_step(operation: Any, reads: list[int]) -> None:
        if waiting:
            decode(reads)
        step = ScheduledOp(operation, [])
        steps.append(step)
        for key in reads:
            if key in last_step:
                last_step[key] = step
        for variable in operation.outputs:
            last_step[id(variable)] = step

    for operation, reads in reversed(live):
        if operation.op_type == "const" or is_constexpr(operation):
            waiting.update((id(variable), (operation, reads)) for variable in operation.outputs)
        else:
            add_step(operation, reads)
    kept = list(map(id, block.outputs))
    decode(kept)
    for key in last_step.keys() - kept:
        last_step[key].spent.append(key)
    return steps


def _reads(operation: Any) -> list[int]:
    if operation.op_type == "const":
        return []
    reads = list(map(id, operands(operation)))
    for inner in operation.blocks:
        reads += map(id, inner.outputs)
        for nested in inner.operations:
            reads += _reads(nested)
    return reads


def _writes_state(operation: Any) -> bool:
    if not operation.blocks:
        return operation.op_type in STATE_WRITES
    return any(_writes_state(nested) for inner in operation.blocks for nested in inner.operations)
