"""Convolution, pooling, resampling, norms and attention, as TT-NN's guide to CNNs and its own models call them.

Its spatial ops take channels last, and most give one flat list of pixels. A user permutes and reshapes them.
"""

import math
from typing import Any

from fuzz.backends.lowering import LoweringTable, Operand, per_axis, require
from fuzz.backends.ttnn.calls import CallBuilder, Constant, TTNNCall

ROWS = LoweringTable()
add, row = ROWS.add, ROWS.row

_DEVICE, _ROW_MAJOR = Constant("device"), Constant("ROW_MAJOR_LAYOUT")


def _channels_last(tt: CallBuilder, x: Operand, axes: int) -> TTNNCall:
    require(x.kind == "float", "a spatial op on integers")
    return tt.permute(x if x.rank == axes + 2 else tt.unsqueeze(x, 0), [0, *range(2, axes + 2), 1])


def _channels_first(tt: CallBuilder, pixels: TTNNCall, axes: int, flat: bool = True) -> TTNNCall:
    batch, channels, *sizes = _batched(tt.result, axes)
    placed = tt.placed(tt.result.dtype)
    interleaved = tt.to_memory_config(pixels, placed["memory_config"])
    unfolded = tt.reshape(interleaved, [batch, *sizes, channels]) if flat else interleaved
    permuted = tt.to_layout(tt.permute(unfolded, [0, axes + 1, *range(1, axes + 1)]), placed["layout"])
    return permuted if tt.result.rank == axes + 2 else tt.squeeze(permuted, 0)


def _batched(x: Operand, axes: int) -> list[int]:
    return [1, *x.shape][-axes - 2 :]


def _parameters(tt: CallBuilder, x: Operand, weight: Operand, bias: Operand | None, groups: int) -> dict[str, Any]:
    """A convolution prepares its weights by itself, from row-major tensors on the host."""
    require(tt.options["dtype"] != "bfloat8_b", "weights that are tiled already")
    axes = weight.rank - 2
    weights, biases = (tensor and tt.to_layout(tt.from_device(tensor), _ROW_MAJOR) for tensor in (weight, bias))
    batch, channels, *sizes = _batched(x, axes)
    names = ("input_length",) if axes == 1 else ("input_height", "input_width")
    return {
        "input_tensor": _channels_last(tt, x, axes),
        "weight_tensor": weights,
        "bias_tensor": biases and tt.reshape(biases, [1, 1, 1, -1]),
        "device": _DEVICE,
        "in_channels": channels,
        "out_channels": _batched(tt.result, axes)[1],
        "batch_size": batch,
        **dict(zip(names, sizes, strict=True)),
        "kernel_size": weight.shape[2] if axes == 1 else weight.shape[2:],
        "groups": groups,
    }


@row("conv1d conv2d")
def _(
    tt: CallBuilder,
    x: Operand,
    weight: Operand,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> TTNNCall:
    axes, given = weight.rank - 2, {"stride": stride, "padding": padding, "dilation": dilation}
    sizes = {key: per_axis(size, 1)[0] if axes == 1 else per_axis(size, 2) for key, size in given.items()}
    return _channels_first(tt, TTNNCall(f"conv{axes}d", (), _parameters(tt, x, weight, bias, groups) | sizes), axes)


@row("conv_transpose2d.input")
def _(
    tt: CallBuilder,
    x: Operand,
    weight: Operand,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> TTNNCall:
    given = {"stride": stride, "padding": padding, "output_padding": output_padding, "dilation": dilation}
    sizes = {key: per_axis(size, 2) for key, size in given.items()}
    return _channels_first(tt, tt.conv_transpose2d(**_parameters(tt, x, weight, bias, groups), **sizes), 2)


def _pooled(tt: CallBuilder, function: str, x: Operand, **arguments: Any) -> TTNNCall:
    batch, channels, height, width = _batched(x, 2)
    pixels = tt.reshape(_channels_last(tt, x, 2), [1, 1, batch * height * width, channels])
    sizes = {"batch_size": batch, "input_h": height, "input_w": width, "channels": channels}
    return _channels_first(tt, TTNNCall(function, (), {"input_tensor": pixels} | sizes | arguments), 2)


def _window(kernel: Any, stride: Any, padding: Any) -> dict[str, list[int]]:
    given = {"kernel_size": kernel, "stride": stride or kernel, "padding": padding}
    return {key: per_axis(size, 2) for key, size in given.items()}


@row("max_pool2d")
def _(
    tt: CallBuilder,
    x: Operand,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> TTNNCall:
    window = _window(kernel, stride, padding)
    return _pooled(tt, "max_pool2d", x, **window, dilation=per_axis(dilation, 2), ceil_mode=ceil_mode)


@row("avg_pool2d")
def _(
    tt: CallBuilder,
    x: Operand,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> TTNNCall:
    counting = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad, "divisor_override": divisor_override}
    return _pooled(tt, "avg_pool2d", x, **_window(kernel, stride, padding), **counting)


add("adaptive_avg_pool2d", lambda tt, x, size: _pooled(tt, "adaptive_avg_pool2d", x, output_size=per_axis(size, 2)))


def _upsampled(tt: CallBuilder, x: Operand, mode: str, scales: list[float] | None) -> TTNNCall:
    factors = scales or [new / old for new, old in zip(tt.result.shape[2:], x.shape[2:], strict=True)]
    whole = all(factor == int(factor) for factor in factors)
    require(
        scales or all(factor * 256 % 1 == 0 for factor in factors), "resampling to a size that no exact scale gives"
    )
    pixels = tt.to_layout(_channels_last(tt, x, 2), _ROW_MAJOR)
    return _channels_first(tt, tt.upsample(pixels, list(map(int if whole else float, factors)), mode=mode), 2, False)


add("upsample_nearest2d.vec", lambda tt, x, size, scales: _upsampled(tt, x, "nearest", scales))


@row("upsample_bilinear2d.vec")
def _(tt: CallBuilder, x: Operand, size: Any, align_corners: bool, scales: Any) -> TTNNCall:
    require(not align_corners, "resampling that aligns corners")
    return _upsampled(tt, x, "bilinear", scales)


@row("batch_norm")
def _(tt: CallBuilder, x: Operand, weight: Any, bias: Any, mean: Any, var: Any, training: bool, *rest: Any) -> TTNNCall:
    require(not (training and mean), "a norm that updates its statistics")
    given = {"running_mean": mean, "running_var": var, "weight": weight, "bias": bias}
    per_channel = {key: tt.reshape(tensor, [1, x.shape[1], 1, 1]) for key, tensor in given.items() if tensor}
    image = x if x.rank == 4 else tt.reshape(x, [*x.shape[:2], 1, math.prod(x.shape[2:])])
    normed = tt.batch_norm(image, **per_channel, training=training, eps=rest[1])
    return normed if x.rank == 4 else tt.reshape(normed, x.shape)


def _normed(tt: CallBuilder, function: str, x: Operand, shape: list[int], eps: float, **parameters: Any) -> TTNNCall:
    """ttnn's norms are over the last axis, so several axes are flattened into one."""
    if len(shape) == 1:
        return TTNNCall(function, (x,), {"epsilon": eps} | parameters)
    width = math.prod(shape)
    flat = {key: tensor and tt.reshape(tensor, [width]) for key, tensor in parameters.items()}
    rows = tt.reshape(x, [*x.shape[: -len(shape)], width])
    return tt.reshape(TTNNCall(function, (rows,), {"epsilon": eps} | flat), x.shape)


@row("layer_norm")
def _(
    tt: CallBuilder,
    x: Operand,
    shape: list[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn: Any = None,
) -> TTNNCall:
    return _normed(tt, "layer_norm", x, shape, eps, weight=weight, bias=bias)


@row("rms_norm")
def _(tt: CallBuilder, x: Operand, shape: list[int], weight: Any = None, eps: float | None = None) -> TTNNCall:
    require(eps or x.dtype == "float32", "the default epsilon of this dtype")
    return _normed(tt, "rms_norm", x, shape, eps or 2.0**-23, weight=weight)


@row("scaled_dot_product_attention")
def _(
    tt: CallBuilder,
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> TTNNCall:
    require(not dropout_p and query.rank == key.rank == value.rank <= 4, "attention with dropout, or of these ranks")
    require(not is_causal or query.shape[-2] == key.shape[-2], "causal attention between unequal lengths")
    heads = tuple(_with_four_axes(tt, tensor) for tensor in (query, key, value))
    mask = attn_mask and _added_mask(tt, attn_mask, [query.shape[-2], key.shape[-2]])
    arguments = {"attn_mask": mask, "is_causal": is_causal, "scale": scale}
    attended = TTNNCall("transformer.scaled_dot_product_attention", heads, arguments)
    return attended if query.rank == 4 else tt.reshape(attended, tt.result.shape)


def _with_four_axes(tt: CallBuilder, x: Operand) -> Any:
    return x if x.rank == 4 else tt.reshape(x, [1, 1, 1, 1, *x.shape][-4:])


def _added_mask(tt: CallBuilder, mask: Operand, scores: list[int]) -> Any:
    """ttnn adds a mask to the scores, and broadcasts it over the batch and the heads only."""
    shape = [1, 1, 1, 1, *mask.shape][-4:]
    added = tt.where(*tt.floats(mask), 0.0, -math.inf) if mask.kind == "bool" else mask
    added = added if mask.rank == 4 else tt.reshape(added, shape)
    return added if shape[2:] == scores else tt.expand(added, shape[:2] + scores)
