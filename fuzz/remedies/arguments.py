"""Rewrites that make a call's implicit or unusual arguments explicit and ordinary."""

import math
import re
from typing import Any

import torch

from fuzz.remedies.calls import AtenCall, as_args_kwargs, fixed_shape, tensors_in, with_rank

#: Half of the largest float16, so that adding to it does not overflow.
HALF_LIMIT = 32752.0
AXES = re.compile(r"(start_|end_)?dim(s|ension|\d)?|axis\d?|source|destination")


def positive_arguments(call: AtenCall) -> Any:
    """Makes negative axes and indices positive, and replaces negative padding by cropping."""
    x, changes = tensors_in(call.args)[0], dict[str, Any]()
    rank = max(1, *(tensor.dim() for tensor in tensors_in([call.args, call.result])))
    for name, value in call.args.items():
        if AXES.fullmatch(name) and value is not None:
            changes[name] = [axis % rank for axis in value] if isinstance(value, (list, tuple)) else value % rank
    for name in ("start", "end", "index"):
        if isinstance(call.args.get(name), int) and call.args[name] < 0:
            changes[name] = call.args[name] + fixed_shape(x)[call.args.get("dim", 0)]
    for name in ("pad", "padding") if "pad" in call.name else ():
        if name in call.args:
            return cropped(call.rerun(**{name: [max(amount, 0) for amount in call.args[name]]}), call.args[name])
    return call.rerun(**changes)


def cropped(x: torch.Tensor, sides: list[int]) -> torch.Tensor:
    """Crops `x` by the negative entries of `sides`. As in `F.pad`, they start at the last axis."""
    for index, amount in enumerate(sides):
        if amount < 0:
            start, end = (0, amount) if index % 2 else (-amount, None)
            x = torch.ops.aten.slice(x, x.dim() - 1 - index // 2, start, end)
    return x


def omitted_arguments(call: AtenCall) -> Any:
    """Fills in omitted arguments: a value for each kernel axis, the stride, reduced axes, a norm's weight and bias."""
    x, types, changes = tensors_in(call.args)[0], call.types, dict[str, Any]()
    for parameter in call.op._schema.arguments:
        value = call.args.get(parameter.name, parameter.default_value)
        if parameter.name == "stride" and not value:
            value = changes["stride"] = changes.get("kernel_size", call.args.get("kernel_size"))
        if (parameter.N or 0) > 1 and isinstance(value, (list, tuple)) and len(value) == 1:
            changes[parameter.name] = list(value) * parameter.N
    if "normalized_shape" in types or "running_mean" in types:
        shape = call.args.get("normalized_shape") or fixed_shape(x)[1:2]
        for name, fill in (("weight", 1.0), ("bias", 0.0)):
            if name in types and call.args.get(name) is None:
                changes[name] = torch.full(shape, fill, dtype=x.dtype)
    if call.name in ("tile", "repeat"):
        counts = list(call.args.values())[1]
        return with_rank(x, len(counts)).repeat([1] * (x.dim() - len(counts)) + list(counts))
    if "keepdim" in types and "List" in types.get("dim", "") and not call.args.get("dim"):
        changes["dim"] = list(range(x.dim()))
    return call.rerun(**changes)


def separate_padding(call: AtenCall) -> Any:
    """Replaces `ceil_mode` and `output_padding` by a separate padding op."""
    x, axes = call.args[call.first], int(call.name.removesuffix("_with_indices")[-2])

    def per_axis(name: str, default: Any) -> list[int]:
        return (list(call.args.get(name) or default) * axes)[:axes]

    padding = per_axis("padding", [0])
    if any(call.args.get("output_padding", ())):
        y = call.rerun(padding=[0] * axes, output_padding=[0] * axes, bias=None)
        ends = [more - less for more, less in zip(per_axis("output_padding", [0]), padding, strict=True)]
        sides = [side for start, end in zip(padding[::-1], ends[::-1], strict=True) for side in (-start, end)]
        y = cropped(torch.constant_pad_nd(y, [max(side, 0) for side in sides]) if max(sides) > 0 else y, sides)
        return y if call.args.get("bias") is None else y + call.args["bias"].reshape([-1] + [1] * axes)
    if not (call.args.get("ceil_mode") and re.fullmatch(r"max_pool\dd", call.name)):
        return None
    kernel, sides = per_axis("kernel_size", None), []
    for axis, (stride, dilation) in enumerate(zip(per_axis("stride", kernel), per_axis("dilation", [1]), strict=True)):
        reach = (fixed_shape(call.result)[axis - axes] - 1) * stride + (kernel[axis] - 1) * dilation + 1
        sides[:0] = padding[axis], max(reach - fixed_shape(x)[axis - axes] - padding[axis], 0)
    return call.rerun(self=torch.constant_pad_nd(x, sides, -math.inf), padding=[0] * axes, ceil_mode=False)


def flattened_first(call: AtenCall) -> Any:
    """Flattens the tensor and passes `dim=0`, which is what the op does when it is given no axis."""
    x = call.args[call.first]
    if call.args.get("dim") is not None or tensors_in(call.result)[0].dim():
        return None
    options = {name: value for name, value in call.args.items() if name not in (call.first, "dim", "keepdim")}
    return getattr(torch, call.name)(x.reshape(-1), dim=0, **options)


def typed_scalars(call: AtenCall) -> Any:
    """Converts each scalar argument to float or int, to match the result's dtype."""
    dtype = tensors_in(call.result)[0].dtype
    as_type = float if dtype.is_floating_point else int
    changes = {}
    for parameter in call.op._schema.arguments:
        value = call.args.get(parameter.name, parameter.default_value)
        if re.search("number|Tensor", str(parameter.type)) and isinstance(value, (int, float)):
            filled = "value" in parameter.name  # torch casts a fill value, but promotes any other scalar
            value = bool(value) if filled and dtype == torch.bool else value
            changes[parameter.name] = as_type(value) if filled or as_type(value) == value else value
    return call.rerun(**changes)


def scalars_as_tensors(call: AtenCall) -> Any:
    """Passes scalar operands as tensors."""
    dtype = (tensors_in(call.args) or tensors_in(call.result))[-1].dtype
    dtype = tensors_in(call.result)[0].dtype if dtype == torch.bool else dtype
    changes = {
        name: torch.full([1] * call.result.dim(), value, dtype=torch.result_type(torch.ones(1, dtype=dtype), value))
        for name, value in call.args.items()
        if name in ("self", "other", "exponent", "min", "max") and isinstance(value, (int, float))
    }
    args, kwargs = as_args_kwargs(call.op, call.args | changes)
    return getattr(torch, call.name)(*args, **kwargs) if changes else None


def separate_factors(call: AtenCall) -> Any:
    """Applies `alpha`, `beta`, a pooling's divisor, a variance's correction or a layer's bias as a separate op."""
    args = dict(call.args)
    if call.name in ("var", "std"):
        return separate_correction(call)
    if args.get("bias") is not None and (call.name == "linear" or call.name.startswith("conv")):
        return call.rerun(bias=None) + args["bias"].reshape([-1] + [1] * (args["weight"].dim() - 2))
    if divisor := args.get("divisor_override"):
        window = math.prod((list(args["kernel_size"]) * 3)[: int(call.name[-2])])
        return (
            None
            if args.get("ceil_mode")
            else call.rerun(count_include_pad=True, divisor_override=None) * (window / divisor)
        )
    alpha, beta = args.pop("alpha", 1), args.pop("beta", 1)
    if (alpha, beta) == (1, 1) or not re.match("add|baddbmm|r?sub", call.name):
        return None
    scaled = "self" if call.name == "rsub" else list(args)[1]
    args[scaled] = args[scaled] * alpha
    if beta != 1:
        args["self"] = args["self"] * beta if beta else torch.zeros_like(args["self"])
    return call._replace(args=args).rerun()


def separate_correction(call: AtenCall) -> Any:
    """Takes the variance of the whole population, and scales it."""
    x, given = call.args["self"], call.args.get("correction")
    correction = int(call.args.get("unbiased", True)) if given is None else given
    count = math.prod(fixed_shape(x)) / math.prod(fixed_shape(call.result))
    if not correction or count <= correction:
        return None
    plain = getattr(torch, call.name)(x, call.args.get("dim"), correction=0, keepdim=call.args.get("keepdim", False))
    return plain * (count / (count - correction)) ** (1 if call.name == "var" else 0.5)


def beyond_half(value: Any) -> bool:
    return isinstance(value, float) and torch.finfo(torch.float16).max < abs(value) < math.inf


def within_half_range(call: AtenCall) -> Any:
    """Clamps scalars that would overflow float16, such as the fill value of an attention mask."""
    changes = {name: math.copysign(HALF_LIMIT, value) for name, value in call.args.items() if beyond_half(value)}
    return call.rerun(**changes) if changes else None
