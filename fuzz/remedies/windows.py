"""Definitions of the ops that read a window of their input for each output: padding, resizing, pooling and patches.

Each works on one axis at a time, with an index or a matrix that is computed from the sizes. A converter folds that
into a constant where the sizes are fixed.
"""

import re
import textwrap
from fractions import Fraction

import torch

from fuzz.remedies.calls import AtenCall, atom

_BY_MATRIX = "input = (input.transpose(axis, -1) @ weights.to(input.dtype).T).transpose(axis, -1)"
_SOURCES = {
    "constant": "positions.clamp(min=0).clamp(max=length - 1)",
    "replicate": "positions.clamp(min=0).clamp(max=length - 1)",
    "reflect": "positions.abs() - 2 * (positions - (length - 1)).clamp(min=0)",
    "circular": "(positions + length) % length",
}
_MODES = {"constant": "constant", "reflection": "reflect", "replication": "replicate"}  # by the op's name


def _for_each_axis(head: str, lines: list[str], before: str = "") -> str:
    return (
        f"{before}for {head}:\n"
        + textwrap.indent("\n".join(["length = input.size(axis)", *lines]), "    ")
        + "\nreturn input"
    )


def padded(call: AtenCall) -> str | None:
    sides = "pad" if "pad" in call.parameters else "padding"
    mode = call.fixed("mode") if "mode" in call.parameters else _MODES[call.name.partition("_")[0]]
    lines = [
        "positions = torch.arange(length + before + after) - before",
        f"input = input.index_select(axis, {atom(_SOURCES[mode])}.long())",
    ]
    if mode == "constant":
        lines += [
            "is_outside = torch.logical_or(positions < 0, positions >= length).reshape([-1] + [1] * (-1 - axis))",
            "input = input.masked_fill(is_outside, value or 0)",
        ]
    return _for_each_axis(f"axis, before, after in zip(range(-1, -9, -1), {sides}[::2], {sides}[1::2])", lines)


def resized(call: AtenCall) -> str | None:
    name = re.fullmatch(r"_?upsample_(nearest|nearest_exact|\w*linear|bicubic)(\d)d(_aa)?", call.name)
    if not name:
        return None
    kind, axes, is_antialiased = name[1], int(name[2]), bool(name[3])
    given = [key for key in call.parameters if key.startswith("scale")]
    scales = [call.fixed(key) for key in given]
    scales = (scales[0] or [None] * axes) if given == ["scale_factors"] else scales
    if any(scales) and not all(scales):
        return None
    ratios = [Fraction(scale).limit_denominator(1000) for scale in scales if scale]
    if call.when("output_size is None"):
        sizes = ", ".join(
            f"input.size({axis}) * {ratio.numerator}" + (f" // {ratio.denominator}" if ratio.denominator > 1 else "")
            for axis, ratio in enumerate(ratios, 2)
        )
        before = f"output_size = [{sizes}]\n"
    else:
        before = "" if call.is_list("output_size") else f"output_size = [output_size] * {axes}\n"
    head, step = "axis, size in enumerate(output_size, 2)", ("length", "size")
    at_corners = "align_corners" in call.parameters and call.when("align_corners", needed=True)
    if len(set(ratios)) == 1 and not at_corners:
        step = str(ratios[0].denominator), str(ratios[0].numerator)
    elif ratios and not at_corners:
        fractions = [(ratio.denominator, ratio.numerator) for ratio in ratios]
        head, step = f"axis, (size, (old, new)) in enumerate(zip(output_size, {fractions}), 2)", ("old", "new")
    times = "" if step[0] == "1" else f" * {step[0]}"
    if kind.startswith("nearest"):
        index = f"outputs{times} // {step[1]}"
        if kind == "nearest_exact":
            index = f"(2 * outputs + 1){times} // (2 * {step[1]})"
        lines = ["outputs = torch.arange(size).reshape(size, -1).flatten()  # like torch, it refuses a size of 0"]
        lines.append(f"input = input.index_select(axis, ({index}).clamp(max=length - 1).long())")
        return _for_each_axis(head, lines, before)
    lines = (
        _antialiased(kind, at_corners, f"{times} / {step[1]}")
        if is_antialiased
        else _interpolated(kind, at_corners, times, step[1])
    )
    return _for_each_axis(head, [*lines, _BY_MATRIX], before)


def _interpolated(kind: str, at_corners: bool, times: str, new: str) -> list[str]:
    """Distances are computed in integers, since fp16 could not hold a position's fraction."""
    reach = 2 if kind == "bicubic" else 1
    lines = [f"outputs, taps = torch.arange(size).reshape(size, -1), torch.arange(-{reach}, length + {reach})"]
    if at_corners:
        lines.append("span = (torch.zeros(1).long() + size - 1).clamp(min=1).long()")
        lines.append(f"distance = ((outputs * (length - 1) - taps * span).abs() / span).clamp(max={reach})")
    else:
        offsets = f"(2 * outputs + 1){times} - (2 * taps + 1) * {new}"
        lines.append(f"distance = (({offsets}).abs() / (2 * {new})).clamp(max={reach})")
    lines.append(_cubic(-0.75) if kind == "bicubic" else "weights = 1 - distance")
    edges = "input = input.index_select(axis, taps.clamp(min=0).clamp(max=length - 1).long())  # repeats the edges"
    return [*lines, edges]


def _antialiased(kind: str, at_corners: bool, ratio: str) -> list[str]:
    step = "(length - 1) / (torch.zeros(1) + size - 1).clamp(min=1) * (torch.arange(size) > 0).any()"
    return [
        f"step = {step if at_corners else f'torch.ones(1){ratio}'}",
        "centres = (torch.arange(size) + 0.5) * step - 0.5",
        "distance = ((centres[:, None] - torch.arange(length)) / step.clamp(min=1)).abs().clamp(max=2)",
        _cubic(-0.5) if kind == "bicubic" else "weights = (1 - distance).clamp(min=0)",
        "weights = weights / weights.sum(-1, keepdim=True)",
    ]


def _cubic(a: float) -> str:
    """The weights of Keys' cubic convolution, with this parameter."""
    near, far = f"({a + 2} * distance - {a + 3}) * distance**2 + 1", f"{a} * (distance - 1) * (distance - 2) ** 2"
    return f"near, far = {near}, {far}\nweights = torch.where(distance < 1, near, far)"


def pooled(call: AtenCall) -> str | None:
    axes, is_max = int(call.name.removesuffix("_with_indices")[-2]), "max" in call.name
    if call.name.startswith("adaptive"):
        head = f"axis, size in enumerate({call.per_axis('output_size', axes)}, {-axes})"
        lines = [
            "outputs, positions = torch.arange(size)[:, None], torch.arange(length)",
            "is_inside = (outputs * length < (positions + 1) * size) & (positions * size < (outputs + 1) * length)",
        ]
        counts = "is_inside.float().sum(-1, keepdim=True)"
    else:
        if "divisor_override" in call.parameters and call.when("divisor_override", needed=True):
            return None
        stride = "kernel_size" if call.when("stride in (None, [], ())", needed=True) else "stride"
        lists = [call.per_axis(name, axes) for name in ("kernel_size", stride, "padding")]
        if is_max:
            lists.append(call.per_axis("dilation", axes))
        head = f"axis, kernel, step, pad{', gap' if is_max else ''} in zip(range({-axes}, 0), {', '.join(lists)})"
        reach = "(kernel - 1) * gap + 1" if is_max else "kernel"
        room = f"length + 2 * pad - ({reach})" if is_max else "length + 2 * pad - kernel"
        if call.when("ceil_mode", needed=True):  # the last window may overhang, but must start before the padding
            lines = [f"count = ({room} + step - 1) // step + 1"]
            call.when(f"all(({reach}) >= pad + step for {head.replace('axis', '_', 1)})", needed=True)
        else:
            lines = [f"count = ({room}) // step + 1"]
        lines.append("starts = torch.arange(count).reshape(count, -1) * step - pad")
        is_dilated = " & (offsets.abs() % gap == 0)" if is_max else ""
        lines.append("offsets = torch.arange(length) - starts")
        lines.append(f"is_inside = (offsets >= 0) & (offsets < {reach}){is_dilated}")
        counts = "is_inside.float().sum(-1, keepdim=True)"
        if not is_max and call.when("count_include_pad", needed=True):
            counts = "((starts + kernel).clamp(max=length + pad) - starts)"
    if not is_max:
        return _for_each_axis(head, [*lines, f"weights = is_inside.float() / {counts}", _BY_MATRIX])
    lines += [
        "rows = input.transpose(axis, -1)",
        "mask = (is_inside.to(input.dtype) * 0).masked_fill(~is_inside, -math.inf)",
        "windows = rows.reshape(-1, 1, length) + mask",
        "input = windows.amax(-1).reshape([*rows.shape[:-1], -1]).transpose(axis, -1)",
    ]
    if isinstance(call.result, torch.Tensor):
        return _for_each_axis(head, lines)
    lines += [
        "best = windows.argmax(-1).reshape([*rows.shape[:-1], -1])",
        "indices = (indices.transpose(axis, -1).gather(-1, best) + best * spacing).transpose(axis, -1)",
        "spacing = spacing * length",
    ]
    names, _, each = head.partition(" in ")
    before = "indices, spacing = torch.zeros_like(input).long(), 1\n"
    return _for_each_axis(f"{names} in reversed(list({each}))", lines, before) + ", indices.long()"


def patches(call: AtenCall) -> str | None:
    """`im2col` and `col2im`, through a matrix for each axis that says which pixel each element of a patch is."""
    is_batched = call.when(f"input.dim() == {4 if call.name == 'im2col' else 3}", needed=True)
    before, after = ("", "") if is_batched else ("input = input.unsqueeze(0)\n", ".squeeze(0)")
    sizes = "input.shape[2:]" if call.name == "im2col" else call.per_axis("output_size", 2)
    lists = ", ".join(call.per_axis(name, 2) for name in ("kernel_size", "dilation", "padding", "stride"))
    matrices = f"""{before}picks, shape = [], []
for length, kernel, gap, pad, step in zip({sizes}, {lists}):
    count = (length + 2 * pad - gap * (kernel - 1) - 1) // step + 1
    pixels = (torch.arange(kernel)[:, None] * gap + torch.arange(count).reshape(-1, count) * step - pad).reshape(-1, 1)
    picks.append((pixels == torch.arange(length)).to(input.dtype))
    shape += [kernel, count]
"""
    if call.name == "im2col":
        return f"""{matrices}blocks = (picks[0] @ input @ picks[1].T).reshape(-1, *shape).transpose(2, 3)
return blocks.reshape(input.size(0), input.size(1) * shape[0] * shape[2], shape[1] * shape[3]){after}"""
    return f"""{matrices}blocks = input.reshape(-1, shape[0], shape[2], shape[1], shape[3]).transpose(2, 3)
channels = input.size(1) // (shape[0] * shape[2])
blocks = blocks.reshape(input.size(0), channels, shape[0] * shape[1], shape[2] * shape[3])
return (picks[0].T @ blocks @ picks[1]){after}"""
