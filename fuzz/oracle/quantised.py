"""Finds the steps that quantise, and moves their operands by a share of their scale, so that ties go the other way.

An integer kernel sums exactly, rounds its bias and scales in fixed point, so a value that is near the middle of two
codes may get either. Every later layer then starts from another number.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from fuzz.case.model import Case
from fuzz.eager.aliasing import memory_of

#: PT2E's ops, torchao's, and ATen's own. Each takes the floats first, and names its scale.
_QUANTISES = re.compile(r"(fake_)?quant(ize)?_(per_(tensor|channel|token)(_group|_affine)?|affine)")
_LAYER = re.compile(r"linear|conv(_transpose)?\dd|convolution")  # each takes an input, a weight and a bias


@dataclass(frozen=True)
class Nudge:
    """How far to move a value before it is quantised, in steps of its scale."""

    static: float
    #: For a scale that is chosen as the model runs. A backend may choose one for each row where eager has one for the
    #: tensor, as XNNPACK does, and then every element rounds anew.
    dynamic: float
    direction: int = 0  # 1 or -1 sends every tie under a static scale one way, and 0 each its own


#: As if every value were rounded anew, which is the most that ties can come to after many layers.
FOR_A_BOUND = Nudge(0.5, 1)
#: About what they do. A fixed-point scale is finer than this, and a bias is rounded apart.
AT_TIES = Nudge(0.05, 0.5)


def is_quantised(case: Case) -> bool:
    """Whether it rounds values to codes. A program that only decodes its weights does not."""
    return any(_QUANTISES.fullmatch(step.name) for step in case.steps)


def rounded_biases(case: Case, leaves: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The float bias of each layer whose input and weight are quantised, as an integer kernel holds it.

    That is in steps of the product of their scales. It matters where the layer's results are small beside its input.
    """
    scales = {}
    for step in case.steps:
        if step.name in ("dequantize_per_tensor", "dequantize_per_channel"):
            scale = step.args[1] if len(step.args) > 1 else None
            scales[step.outs[0]] = leaves.get(scale[1:]) if isinstance(scale, str) else scale
    found = {}
    for step in case.steps:
        if not _LAYER.fullmatch(step.name) or len(step.operands) != 3 or step.operands[2] not in leaves:
            continue
        of_input, of_weight, bias = *map(scales.get, step.operands[:2]), leaves[step.operands[2]]
        if isinstance(of_input, float) and of_weight is not None and bias.is_floating_point():
            unit = torch.as_tensor(of_weight, dtype=torch.float64) * of_input
            if unit.numel() == 1 or unit.shape == bias.shape:
                found[step.operands[2]] = ((bias / unit).round() * unit).reshape(bias.shape).to(bias.dtype)
    return found


def nudged(operator: Any, args: list[Any], kwargs: dict[str, Any], nudge: Nudge, stored: Collection[int]) -> list[Any]:
    """A step's arguments, with the floats moved if it quantises them. `stored` is the memory of the case's leaves."""
    if not (isinstance(operator, torch._ops.OpOverload) and _QUANTISES.fullmatch(operator.overloadpacket.__name__)):
        return args
    named = dict(zip((argument.name for argument in operator._schema.arguments), args, strict=False)) | kwargs
    values, scale = args[0], named.get("scale", named.get("scales"))
    is_dynamic = isinstance(scale, torch.Tensor) and memory_of(scale) not in stored
    if not is_dynamic and memory_of(values) in stored:  # the backend has the very same numbers
        return args
    shares = torch.rand(values.shape) * 2 - 1 if is_dynamic or not nudge.direction else nudge.direction
    shift = _steps(values, torch.as_tensor(scale), named) * shares * (nudge.dynamic if is_dynamic else nudge.static)
    return [values + shift.to(values.dtype), *args[1:]]


def _steps(values: torch.Tensor, scale: torch.Tensor, named: dict[str, Any]) -> torch.Tensor:
    """The scale of each element, in a shape that broadcasts."""
    if scale.numel() == 1:
        return scale.reshape(())
    if "axis" in named:
        return scale.reshape([-1 if axis == named["axis"] % values.dim() else 1 for axis in range(values.dim())])
    block = named.get("block_size") or [1] * (values.dim() - 1) + [values.numel() // scale.numel()]
    scale = scale.reshape([size // length for size, length in zip(values.shape, block, strict=True)])
    for axis, length in enumerate(block):
        scale = scale.repeat_interleave(length, axis)
    return scale
