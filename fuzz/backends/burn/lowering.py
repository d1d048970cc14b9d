"""Lowers a whole case to a program for the crate. Standard library only."""

import array
import base64
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fuzz.backends.burn import rows_elementwise, rows_layers, rows_tensor  # noqa: F401  (they fill the tables)
from fuzz.backends.burn.program import MAX_RANK, MethodCall, ProgramBuilder, scalar
from fuzz.backends.burn.rows import SINCE
from fuzz.backends.lowering import LoweringTable, Operand, operand_of, require
from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Case, Tensor

_TYPE_CODES = {"float32": "f", "int64": "q", "int32": "i", "bool": "B"}
_NO_GRADIENT = ("detach", "zeros_like", "ones_like")


@dataclass(frozen=True)
class LoweredCase:
    """The case's tensors (leaves) are named `l0`, `l1`, and results `v0`, `v1`. Each use is a move or a clone."""

    leaves: dict[str, str]  # the program's name for each of the case's tensors
    calls: list[MethodCall]
    outputs: list[str]
    loss_calls: list[MethodCall]
    loss: str | None


def rows_for(minor: int) -> LoweringTable:
    return LoweringTable({op: row for since, rows in SINCE.items() if since <= minor for op, row in rows.items()})


def lower(case: Case, types: Mapping[str, Array], minor: int, moves: bool) -> LoweredCase:
    """Raises `Gap`. Leaves are never moved, since the worker reads them back."""
    for tensor in types.values():
        rank = len(tensor.shape)
        require(tensor.dtype in _TYPE_CODES and rank <= MAX_RANK, f"{tensor.dtype} tensors of rank {rank}")
    leaves = {name: f"l{index}" for index, name in enumerate(case.tensors)}
    names, program, rows, tracked = dict(leaves), ProgramBuilder(minor), rows_for(minor), set(case.tracked)

    def operand(name: str) -> Operand:
        require(name in names, "this result of its op")
        return replace(operand_of(name, types), name=names[name])

    for step in case.steps:
        require(step.outs, step.op)
        program.result, program.count = operand_of(step.outs[0], types), len(step.outs)
        results = rows.lower(step, operand, program)
        pairs = zip(step.outs, results if isinstance(results, list) else [results], strict=True)
        names.update((name, result.name) for name, result in pairs if result is not None)
        if not tracked.isdisjoint(step.operands) and step.name not in _NO_GRADIENT:
            tracked.update(name for name in step.outs if types[name].dtype == "float32")
    outputs, forward = [operand(name).name for name in case.outputs], len(program.calls)
    loss = _loss(program, [operand(name) for name in case.outputs if name in tracked])
    kept = {*leaves.values(), *outputs, loss}
    calls = _with_ownership(program.calls, kept, moves)
    return LoweredCase(leaves, calls[:forward], outputs, calls[forward:], loss)


def _loss(program: ProgramBuilder, outputs: list[Operand]) -> str | None:
    """`backward` seeds any tensor with ones, so we add no `sum`, whose faults could be mistaken for the case's."""
    if len(outputs) < 2:
        return outputs[0].name if outputs else None
    require(all(0 not in output.shape for output in outputs), "a loss over several outputs of which one is empty")
    first, *rest = (program.call("flatten", output, 0, max(0, output.rank - 1), rank=1) for output in outputs)
    return program.call("cat", first, 0, *rest).name


def _with_ownership(calls: list[MethodCall], kept: set[str | None], moves: bool) -> list[MethodCall]:
    """Moves each value at its last use. Ops then work in place, so cloning everything would hide some faults."""
    later, owned = set(kept), []
    for call in reversed(calls):
        arguments: list[Any] = []
        for argument in reversed(call.arguments):
            if isinstance(argument, Operand):
                arguments.append({"move" if moves and argument.name not in later else "clone": argument.name})
                later.add(argument.name)
            else:
                arguments.append(argument)
        owned.append(replace(call, arguments=arguments[::-1]))
    return owned[::-1]


def values_of(tensor: Tensor) -> list[Any]:
    data = (
        tensor.data if tensor.bytes is None else array.array(_TYPE_CODES[tensor.dtype], base64.b64decode(tensor.bytes))
    )
    return [scalar(float(value) if isinstance(value, str) else value, kind(tensor.dtype)) for value in data or ()]
