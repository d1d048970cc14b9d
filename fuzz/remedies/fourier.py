"""The Fourier transforms as products with real matrices, one axis at a time. That takes quadratic time."""

import re
import textwrap

from fuzz.remedies.calls import AtenCall

_PRODUCTS = """a, b = real.transpose(axis, -1), imag.transpose(axis, -1)
real, imag = (a @ cos - b @ sin).transpose(axis, -1), (a @ sin + b @ cos).transpose(axis, -1)"""


def transformed(call: AtenCall) -> str | None:
    name = re.fullmatch(r"fft_(i?)(r?)fft([2n]?)", call.name)
    if not name:
        return None
    is_inverse, is_real, sizes = bool(name[1]), bool(name[2]), "s" if name[3] else "n"
    rank, dim, has_sizes = call.fixed("input.dim()"), call.fixed("dim"), not call.when(f"{sizes} is None", needed=True)
    if dim is None:
        dim = list(range(rank - (call.fixed("len(s)") if has_sizes else rank), rank))
    axes = [axis % rank for axis in (dim if isinstance(dim, list) else [dim])]
    lengths = [f"input.size({axis})" for axis in axes]
    if is_real and is_inverse:
        lengths[-1] = f"2 * ({lengths[-1]} - 1)"
    each = f"[{', '.join(lengths)}]" if not has_sizes else "s" if name[3] else "[n]"
    is_halved = f"axis == {axes[-1]}" if is_real and axes else ""
    count = f"size // 2 + 1 if {is_halved} else size" if is_halved and not is_inverse else "size"
    weights = ["weights = (inputs < size).to(real.dtype)"]
    if is_halved and is_inverse:  # the other half of the spectrum mirrors this one
        mirrored = "(2 * inputs <= size).to(real.dtype) + (2 * inputs < size) * (inputs > 0).to(real.dtype)"
        weights += [f"if {is_halved}:", f"    weights = {mirrored}"]
    scales = {"ortho": " / (torch.zeros(1) + size).sqrt()", "backward" if is_inverse else "forward": " / size"}
    scale = scales.get(call.fixed("norm") or "backward", "")
    lines = [
        "inputs = torch.arange(real.size(axis))[:, None]",
        f"angles = (inputs * torch.arange({count}) % size).to(real.dtype) / size * {'' if is_inverse else '-'}math.tau",
        *weights,
        f"cos, sin = angles.cos() * weights{scale}, angles.sin() * weights{scale}",
        _PRODUCTS,
    ]
    parts = "input.real, input.imag" if call.when("input.is_complex()") else "input, torch.zeros_like(input)"
    loop = f"for axis, size in zip({axes}, {each}):\n" + textwrap.indent("\n".join(lines), "    ")
    return f"real, imag = {parts}\n{loop}\nreturn {'real' if is_real and is_inverse else 'torch.complex(real, imag)'}"
