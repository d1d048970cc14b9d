"""Captures a module for the converter, by tracing or by export."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import coremltools as ct
import numpy as np
import torch
from torch.export import exported_program

from fuzz.eager.arrays import dtype_name

#: For each input: each dynamic axis, with its second size.
Dynamic = Sequence[Mapping[str, int]]

_COLLECT = exported_program._collect_all_valid_cia_ops
_composite_ops = functools.cache(_COLLECT)


@dataclass(frozen=True)
class Captured:
    program: Any
    inputs: list[Any] | None  # for `ct.convert`

    def run(self, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        module = self.program if isinstance(self.program, torch.jit.ScriptModule) else self.program.module()
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return module(*inputs)


def trace(module: torch.nn.Module, inputs: Sequence[torch.Tensor], dynamic: Dynamic) -> Captured:
    types = []
    for index, (tensor, axes) in enumerate(zip(inputs, dynamic, strict=True)):
        shape: list[Any] = list(tensor.shape)
        for axis, second in axes.items():
            first = shape[int(axis)]
            shape[int(axis)] = ct.RangeDim(1, max(first, second), default=first, symbol=f"s{first}_{second}")
        types.append(ct.TensorType(f"input{index}", shape, dtype=np.dtype(dtype_name(tensor.dtype)).type))
    return Captured(torch.jit.trace(module, tuple(inputs), check_trace=False), types)


def export(module: torch.nn.Module, inputs: Sequence[torch.Tensor], dynamic: Dynamic) -> Captured:
    shapes: Any = torch.export.ShapesCollection()
    for tensor, axes in zip(inputs, dynamic, strict=True):
        sizes = {int(axis): (tensor.shape[int(axis)], second) for axis, second in axes.items()}
        if sizes:
            shapes[tensor] = {
                axis: torch.export.Dim("s{}_{}".format(*two), max=max(two)) for axis, two in sizes.items()
            }
    program = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes if any(dynamic) else None)
    return Captured(_functional(program), None)


def _functional(program: Any) -> Any:
    """`run_decompositions({})`, mostly three times as fast.

    That lists every composite op and overrides each one's kernels, to keep them whole. Only the graph's own need it,
    unless some op is rewritten all the same, and then the work is done in full.
    """
    before = _operators(program)
    if not any(each._schema.is_mutable for each in before):
        needed = _composite_ops() & set(before)
        with mock.patch.object(exported_program, _COLLECT.__name__, lambda: set(needed)):
            quick = program.run_decompositions({})
        if _operators(quick) == before:
            return quick
    with mock.patch.object(exported_program, _COLLECT.__name__, lambda: set(_composite_ops())):
        return program.run_decompositions({})


def _operators(program: Any) -> list[Any]:
    return [node.target for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]


FRONTENDS = {"trace": trace, "export": export}
