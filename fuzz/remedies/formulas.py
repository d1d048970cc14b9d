"""Rewrites that compute an op from its definition. They hold at any size, and take sizes as arguments."""

import re
from collections.abc import Callable

import torch

from fuzz.remedies import fourier, windows
from fuzz.remedies.calls import AtenCall

_FIXED = {
    "acosh": "return torch.log(input + torch.sqrt(input * input - 1))",
    "asinh": "return input.sign() * torch.log(input.abs() + torch.sqrt(input * input + 1))",
    "atanh": "return 0.5 * torch.log((1 + input) / (1 - input))",
    "rsqrt": "return torch.ones_like(input) / input.sqrt()",
    "atan2": """slope = torch.where(input == 0, input, input / other)
turn = torch.where(input < 0, -math.pi, math.pi)
return torch.where(other < 0, slope.atan() + turn, slope.atan())""",
    "logcumsumexp": """positions = torch.arange(input.size(dim))
rows = torch.where(positions[:, None] >= positions, input.transpose(dim, -1).unsqueeze(-2), -math.inf)
largest = rows.amax(-1, keepdim=True)
return ((rows - largest).exp().sum(-1).log() + largest.squeeze(-1)).transpose(dim, -1)""",
    "select": """position = torch.tensor([index + int(input.size(dim)) if index < 0 else index])
return input.index_select(dim, position).squeeze(dim)""",
    "unflatten": """dim %= input.dim()
return input.reshape([*input.shape[:dim], *sizes, *input.shape[dim + 1 :]])""",
}
_STABLE_ORDER = """rows, positions = input.transpose(dim, -1), torch.arange(input.size(dim))
own, others = rows.unsqueeze(-1), rows.unsqueeze(-2)
is_before = torch.where(own == others, positions < positions[:, None], others > own if descending else others < own)
return is_before.float().sum(-1).argsort(-1).transpose(dim, -1)"""


def _filled(call: AtenCall) -> str | None:
    """A factory, as `zeros` plus the value. That value may then be a size."""
    value = "fill_value" if "fill_value" in call.parameters else ""
    function = "ones" if "ones" in call.name else "zeros"
    if not value and call.is_list("size") and call.when("len(size) == 0", needed=True):
        return f"return torch.tensor({int(function == 'ones')}, dtype=dtype or input.dtype)"
    if call.name.endswith("_like"):
        base = f"torch.{function}_like(input, dtype=dtype)"
    elif call.name.startswith("new_"):
        base = f"torch.{function}(size, dtype={'input.dtype' if call.when('dtype is None', True) else 'dtype'})"
    else:
        base = f"torch.zeros(size, dtype={call.result_dtype()})"
    if not value:
        return f"return {base}"
    return f"result = {base}\nreturn (result + {value}).to(result.dtype)"


def _random(call: AtenCall) -> str:
    return f"return torch.{call.name}_like(torch.zeros(size, dtype=dtype))"


def _narrow(call: AtenCall) -> str:
    """Two slices. One would not do, since `start + length` is the wrong end for a negative start."""
    if not call.when("type(start) is int") and call.when("start >= 0", needed=True):  # a slice would drop a start of 0
        return "return input.index_select(dim, (torch.arange(length) + start).long())"
    before = ":, " * call.fixed("dim % input.dim()")
    from_start = call.when("type(start) is int and start == 0", needed=True)
    return f"return input{'' if from_start else f'[{before}start:]'}[{before}:length]"


def _split(call: AtenCall) -> str:
    before, name = ":, " * call.fixed("dim % input.dim()"), list(call.parameters)[1]
    if call.is_list(name):
        return (
            f"starts = [sum({name}[:index]) for index in range(len({name}))]\n"
            f"return tuple(input[{before}start : start + size] for start, size in zip(starts, {name}))"
        )
    count = len(call.result)
    call.when(f"{count - 1} * {name} < input.size(dim) <= {count} * {name}", needed=True)
    call.bakes_sizes = True
    pieces = [f"input[{before}{index} * {name} : {index + 1} * {name}]" for index in range(count)]
    return f"return {call.packed(pieces)}"


def _roll(call: AtenCall) -> str:
    rolled = "((torch.arange(length) + length - {} % length) % length).long()"
    shifts = "shifts" if call.is_list("shifts") else "[shifts]"
    if call.when("dims in (None, [], ())", needed=True):
        positions = rolled.format("shifts[0]" if shifts == "shifts" else "shifts")
        return f"length = input.numel()\nreturn input.reshape(-1).index_select(0, {positions}).reshape(input.shape)"
    return (
        f"for shift, dim in zip({shifts}, {'dims' if call.is_list('dims') else '[dims]'}):\n"
        "    length = input.size(dim)\n"
        f"    input = input.index_select(dim, {rolled.format('shift')})\n"
        "return input"
    )


def _repeat_interleave(call: AtenCall) -> str | None:
    if call.takes_tensors("repeats") and not call.when("repeats.dim() == 0", needed=True):
        return None
    flat = "input, dim = input.reshape(-1), 0\n" if call.when("dim is None", needed=True) else ""
    return f"{flat}return input.index_select(dim, (torch.arange(input.size(dim) * repeats) // repeats).long())"


def _affine(call: AtenCall, result: str, shape: str = "") -> str:
    for name, sign in (("weight", "*"), ("bias", "+")):
        if call.when(f"{name} is not None", needed=True):
            result += f" {sign} {name}{shape}"
    return result


def _group_norm(call: AtenCall) -> str:
    per_channel = ".reshape([-1] + [1] * (input.dim() - 2))"
    return (
        "groups = input.reshape(input.size(0), num_groups, -1)\n"
        "centred = groups - groups.mean(-1, keepdim=True)\n"
        "normalised = centred / ((centred * centred).mean(-1, keepdim=True) + eps).sqrt()\n"
        f"return {_affine(call, 'normalised.reshape(input.shape)', per_channel)}"
    )


def _layer_norm(call: AtenCall) -> str:
    results = [_affine(call, "centred / deviation"), "mean", "torch.ones_like(mean) / deviation"]
    return (
        "axes = list(range(input.dim() - len(normalized_shape), input.dim()))\n"
        "mean = input.mean(axes, keepdim=True)\n"
        "centred = input - mean\n"
        "deviation = ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()\n"
        f"return {call.packed(results)}"
    )


def _affine_grid(call: AtenCall) -> str | None:
    if not call.when("len(size) == 4"):
        return None
    if call.when("align_corners", needed=True):
        centres = "(2 * torch.arange(n) + 1 - n) / (torch.zeros(1) + n - 1).clamp(min=1)"
    else:
        centres = "(2 * torch.arange(n) + 1 - n) / n"
    return (
        f"y, x = (({centres}).to(theta.dtype) for n in size[2:])\n"
        "across, down, shift = (theta[:, None, None, :, column] for column in range(3))\n"
        "return x[:, None] * across + y[:, None, None] * down + shift"
    )


def _stft(call: AtenCall) -> str | None:
    if call.when("return_complex", needed=True):
        return None
    given = "input, n_fft, hop_length, win_length, window, center=False, normalized=normalized, onesided=onesided"
    return f"result = torch.stft({given}, return_complex=True)\nreturn torch.stack([result.real, result.imag], -1)"


def _dropout(call: AtenCall) -> str | None:
    """Outside training it drops nothing."""
    return "return input.clone(), torch.ones_like(input) > 0" if call.when("train is False or p == 0", True) else None


def _index(call: AtenCall) -> str | None:
    """One mask or list of positions along one axis."""
    if not call.when("all(index is None for index in indices[:-1]) and indices[-1].dim() == 1", needed=True):
        return None
    is_mask = call.when("indices[-1].dtype == torch.bool", needed=True)
    positions = "indices[-1].nonzero().squeeze(1)" if is_mask else "indices[-1] % input.size(len(indices) - 1)"
    return f"axis = len(indices) - 1\nreturn input.transpose(0, axis).index_select(0, {positions}).transpose(0, axis)"


def _where(call: AtenCall) -> str | None:
    if call.tensors() != ["condition"] or "other" not in call.parameters:
        return None
    zeros = f"zeros = torch.zeros_like(condition, dtype={call.result_dtype()})"
    return f"{zeros}\nreturn torch.where(condition, zeros + input, zeros + other)"


def _scatter(call: AtenCall) -> str | None:
    if "value" not in call.parameters or "reduce" in call.parameters:
        return None
    return "return input.scatter(dim, index, torch.zeros(index.shape, dtype=input.dtype) + value)"


def _argsort(call: AtenCall) -> str | None:
    return _STABLE_ORDER if "stable" in call.parameters and call.when("stable") else None


_BY_NAME: dict[str, Callable[[AtenCall], str | None]] = {
    r"new_(zeros|ones|full)|full(_like)?": _filled,
    r"randn?": _random,
    r"narrow": _narrow,
    r"split(_with_sizes)?": _split,
    r"roll": _roll,
    r"repeat_interleave": _repeat_interleave,
    r"group_norm": _group_norm,
    r"(native_)?layer_norm": _layer_norm,
    r"affine_grid_generator": _affine_grid,
    r"stft": _stft,
    r"fft_\w+": fourier.transformed,
    r"native_dropout": _dropout,
    r"index": _index,
    r"where": _where,
    r"scatter": _scatter,
    r"argsort": _argsort,
    r"pad|constant_pad_nd|(reflection|replication)_pad\dd": windows.padded,
    r"_?upsample_\w+": windows.resized,
    r"(adaptive_)?(avg|max)_pool\dd(_with_indices)?": windows.pooled,
    r"im2col|col2im": windows.patches,
}


def from_definition(call: AtenCall) -> str | None:
    """Computes the op from its definition."""
    if call.name in _FIXED:
        call.bakes_sizes = call.name == "select"
        return _FIXED[call.name] if not isinstance(call.result, torch.Tensor) or not call.result.is_complex() else None
    formula = next((formula for names, formula in _BY_NAME.items() if re.fullmatch(names, call.name)), None)
    return formula(call) if formula else None
