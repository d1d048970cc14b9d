"""Rewrites that make a call's implicit or unusual arguments explicit and ordinary."""

import math
import re
from typing import Any

import torch

from fuzz.remedies.binding import tensors_in
from fuzz.remedies.calls import AtenCall, literal, python_function

#: Half of the largest float16, so that adding to it does not overflow.
HALF_LIMIT = 32752.0
_AXES = re.compile(r"(start_|end_)?dim(s|ension|\d)?|axis\d?|source|destination")
_CROP = """for index, amount in enumerate({sides}):
    if amount < 0:
        start, end = (0, amount) if index % 2 else (-amount, None)
        result = torch.ops.aten.slice(result, result.dim() - 1 - index // 2, start, end)
return result"""


def positive_arguments(call: AtenCall) -> str | None:
    """Makes negative axes and indices positive, and replaces negative padding by cropping."""
    for name in ("pad", "padding") if "pad" in call.name else ():
        if name in call.args and call.when(f"min({name}) < 0"):
            padded = call.again(**{name: f"[max(amount, 0) for amount in {name}]"})
            return f"result = {padded}\n{_CROP.format(sides=name)}"
    operand = f"{call.first}[0]" if call.is_list(call.first) else call.first
    rank = f"{operand}.dim()"
    if call.name in ("unsqueeze", "stack", "diag_embed"):
        rank = f"({rank} + 1)"
    elif not call.when(f"{rank} > 0"):
        rank = "1"
    changes = {}
    for name in filter(_AXES.fullmatch, call.parameters):
        if call.when(f"{name} is not None"):
            changes[name] = f"[axis % {rank} for axis in {name}]" if call.is_list(name) else f"{name} % {rank}"
    for name in call.parameters.keys() & {"start", "end", "index"}:
        if call.when(f"isinstance({name}, int) and {name} < 0", needed=True):
            changes[name] = f"{name} + int({operand}.size({'dim' if 'dim' in call.parameters else 0}))"
            call.bakes_sizes = True
    return f"return {call.again(**changes)}" if changes else None


def omitted_arguments(call: AtenCall) -> str | None:
    """Fills in omitted arguments: a value for each kernel axis, the stride, reduced axes, a norm's weight and bias."""
    if call.name in ("tile", "repeat"):
        name = list(call.parameters)[1]
        counts = name if call.is_list(name) else f"[{name}]"
        more = call.fixed(f"len({counts}) - input.dim()")
        return f"return input{'.unsqueeze(0)' * more}.repeat([{'1, ' * -more}*{counts}])"
    changes: dict[str, str] = {}
    for name, parameter in call.parameters.items():
        if (parameter.N or 0) > 1 and call.is_list(name) and call.when(f"len({name}) == 1"):
            changes[name] = f"list({name}) * {parameter.N}"
        elif name == "stride" and "kernel_size" in call.parameters:
            changes[name] = f"stride or {changes.get('kernel_size', 'kernel_size')}"
    if call.parameters.keys() & {"normalized_shape", "running_mean"}:
        shape = "normalized_shape" if "normalized_shape" in call.parameters else "int(input.size(1))"
        for name, fill in (("weight", "ones"), ("bias", "zeros")):
            if name in call.parameters and call.when(f"{name} is None", needed=True):
                changes[name] = f"torch.{fill}({shape}, dtype=input.dtype)"
    reduces = call.parameters.keys() >= {"keepdim", "dim"} and "List" in str(call.parameters["dim"].type)
    if reduces and call.when("dim in (None, [], ())", needed=True):
        changes["dim"] = f"list(range({call.first}.dim()))"
    return f"return {call.again(**changes)}" if changes else None


def separate_padding(call: AtenCall) -> str | None:
    """Replaces `ceil_mode` and `output_padding` by a separate padding op."""
    axes = int(call.name.removesuffix("_with_indices")[-2])

    def per_axis(name: str) -> list[int]:
        value = call.fixed(name)
        return ((value if isinstance(value, list) else [value]) * axes)[:axes]

    zeros = literal([0] * axes)
    if "output_padding" in call.parameters and any(more := per_axis("output_padding")):
        sides = [side for less, end in zip(per_axis("padding")[::-1], more[::-1]) for side in (-less, end - less)]  # noqa: B905
        result = call.again(padding=zeros, output_padding=zeros, bias="None")
        if max(sides) > 0:
            result = f"torch.constant_pad_nd({result}, {[max(side, 0) for side in sides]})"
        windows = [f"{-start or ''}:{min(end, 0) or ''}" for start, end in zip(sides[::2], sides[1::2], strict=True)]
        lines = f"result = {result}\n"
        result = f"result[..., {', '.join(windows[::-1])}]" if min(sides) < 0 else "result"
        return f"{lines}return {result}" + (
            "" if call.when("bias is None", True) else f" + bias.reshape({[-1] + [1] * axes})"
        )
    if not (re.fullmatch(r"max_pool\dd", call.name) and call.when("ceil_mode", needed=True)):
        return None
    kernel, sides = per_axis("kernel_size"), []
    windows_ = zip(kernel, per_axis("stride") or kernel, per_axis("dilation"), per_axis("padding"), strict=True)
    for axis, (size, stride, dilation, padding) in enumerate(windows_, -axes):
        reach, end = (size - 1) * dilation + 1, padding + stride - 1
        if reach < padding + stride:  # torch drops a last window that starts in the padding, at some sizes
            length = call.fixed("input.shape")[axis]
            end = max((int(call.result.size(axis)) - 1) * stride + reach - length - padding, 0)
        sides[:0] = padding, end
    padded = f"torch.constant_pad_nd(input, {sides}, -math.inf)"
    return f"return {call.again(input=padded, padding=None, ceil_mode=None)}"


def flattened_first(call: AtenCall) -> str | None:
    """Flattens the tensor and passes `dim=0`, which is what the op does when it is given no axis."""
    if tensors_in(call.result)[0].dim() or ("dim" in call.parameters and not call.when("dim is None", needed=True)):
        return None
    if "keepdim" in call.parameters and call.when("keepdim", needed=True):
        return None
    options = [f"{name}={name}" for name in call.parameters if name not in (call.first, "dim", "keepdim")]
    return f"return {python_function(call.name)}({', '.join([f'{call.first}.reshape(-1)', 'dim=0', *options])})"


def _scalars(call: AtenCall) -> list[str]:
    """The parameters that are given a Python number as an operand."""
    operands = (name for name, parameter in call.parameters.items() if re.search("number|Tensor", str(parameter.type)))
    return [name for name in operands if call.when(f"isinstance({name}, (int, float))")]


def typed_scalars(call: AtenCall) -> str | None:
    """Converts each scalar argument to float or int, to match the result's dtype."""
    scalars, dtype = _scalars(call), call.result_dtype()
    kind, changes = "float" if dtype.is_floating_point else "int", {}
    for name in scalars:
        if "value" in name:  # torch casts a fill value, but promotes any other scalar
            changes[name] = f"int(bool({name}))" if dtype == torch.bool else f"{kind}({name})"
        elif kind == "float" or call.when(f"int({name}) == {name}", needed=True):
            changes[name] = f"{kind}({name})"
    return f"return {call.again(**changes)}" if changes else None


def scalars_as_tensors(call: AtenCall) -> str | None:
    """Passes scalar operands as tensors."""
    scalars = [name for name in _scalars(call) if name in ("input", "other", "exponent", "min", "max")]
    if not scalars:
        return None
    result, last = call.result_dtype(), (tensors_in(call.args) or tensors_in(call.result))[-1].dtype
    like, changes = torch.ones(1, dtype=result if last == torch.bool else last), {}
    for name in call.tensors():
        call.fixed(f"{name}.dim()")
    for name in scalars:
        dtype = torch.result_type(like, call.args[name])
        changes[name] = f"torch.full({[1] * call.result.dim()}, {name}, dtype={dtype})"
    return f"return {call.again(python_function(call.name), **changes)}"


def separate_factors(call: AtenCall) -> str | None:
    """Applies `alpha`, `beta`, a pooling's divisor, a variance's correction or a layer's bias as a separate op."""
    if call.name in ("var", "std"):
        return _separate_correction(call)
    if call.name == "linear" or call.name.startswith("conv"):
        bias = "bias" if call.name == "linear" else "bias.reshape([-1] + [1] * (weight.dim() - 2))"
        return f"return {call.again(bias='None')} + {bias}" if call.when("bias is not None") else None
    if "divisor_override" in call.parameters:
        if not call.when("divisor_override") or call.when("ceil_mode", needed=True):
            return None
        window = f"math.prod({call.per_axis('kernel_size', int(call.name[-2]))})"
        return f"return {call.again(count_include_pad='True', divisor_override=None)} * ({window} / divisor_override)"
    if not re.match("add|baddbmm|r?sub", call.name):
        return None
    changes: dict[str, str | None] = {}
    if call.when("alpha != 1"):
        scaled = "input" if call.name == "rsub" else list(call.parameters)[1]
        changes |= {scaled: f"{scaled} * alpha", "alpha": None}
    if "beta" in call.parameters and call.when("beta != 1"):
        changes |= {"input": "input * beta" if call.when("beta", True) else "torch.zeros_like(input)", "beta": None}
    return f"return {call.again(**changes)}" if changes else None


def _separate_correction(call: AtenCall) -> str | None:
    """Takes the variance of the whole population, and scales it."""
    if "unbiased" in call.parameters:
        correction = "1" if call.when("unbiased", needed=True) else ""
    else:
        correction = "1" if call.when("correction is None", needed=True) else "correction"
    if not correction or not call.when(f"{correction} > 0"):
        return None
    if call.value("input.numel()") <= call.value(correction) * call.result.numel():
        return None
    axes = ", dim, keepdim=keepdim" if "dim" in call.parameters else ""
    factor = f"count / (count - {correction})"
    return (
        f"result = input.{call.name}({f'{axes[2:]}, ' if axes else ''}correction=0)\n"
        "count = input.numel() // result.numel()\n"
        f"return result * ({factor}){'' if call.name == 'var' else ' ** 0.5'}"
    )


def beyond_half(value: Any) -> bool:
    return isinstance(value, float) and torch.finfo(torch.float16).max < abs(value) < math.inf


def within_half_range(call: AtenCall) -> str | None:
    """Clamps scalars that would overflow float16, such as the fill value of an attention mask."""
    test = "isinstance({0}, float) and 65504 < abs({0}) < math.inf"
    beyond = [name for name in call.args if beyond_half(call.args[name]) and call.when(test.format(name), needed=True)]
    changes = {name: f"math.copysign({HALF_LIMIT}, {name})" for name in beyond}
    return f"return {call.again(**changes)}" if changes else None
