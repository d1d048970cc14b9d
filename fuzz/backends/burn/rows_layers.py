"""Matrix products, convolution, pooling and norms, as a Burn user writes them."""

import math
from typing import Any

from fuzz.backends.burn.program import ProgramBuilder
from fuzz.backends.burn.rows import SINCE
from fuzz.backends.lowering import Operand, Row, per_axis, require

add, row = SINCE[13].add, SINCE[13].row


@row("matmul mm bmm")
def _matmul(p: ProgramBuilder, x: Operand, y: Operand) -> Operand:
    require(x.kind == "float" or p.minor >= 21, "a product of integers")
    column = p.call("unsqueeze_dim", y, 1, rank=2) if y.rank == 1 else y
    rank = max(2, x.rank, y.rank)
    product = p.call("matmul", p.unsqueezed_to(x, rank), p.unsqueezed_to(column, rank))
    product = p.squeezed(product, -2) if x.rank == 1 else product
    return p.squeezed(product, -1) if y.rank == 1 else product


@row("linear")
def _(p: ProgramBuilder, x: Operand, weight: Operand, bias: Operand | None = None) -> Operand:
    transposed = p.call("transpose", weight) if weight.rank == 2 else weight  # Burn's weight is [in, out]
    if p.minor >= 21 and weight.rank == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return p.call("linear", x, transposed, bias)
    product = _matmul(p, x, transposed)
    require(bias is None or bias.rank <= product.rank, "a bias of a higher rank than the product")
    return product if bias is None else p.call("add", product, p.unsqueezed_to(bias, product.rank))


@row("embedding")
def _(p: ProgramBuilder, weight: Operand, indices: Operand) -> Operand:
    if indices.rank == 2:
        return p.call("embedding", weight, indices, rank=3)
    sequence = p.reshaped(indices, [1, math.prod(indices.shape)])
    return p.reshaped(p.call("embedding", weight, sequence, rank=3), p.result.shape)


def _on_batch(p: ProgramBuilder, method: str, axes: int, x: Operand, *rest: Any) -> Operand:
    """Burn's layers always take a batch axis."""
    if x.rank == axes + 2:
        return p.call(method, x, *rest)
    return p.squeezed(p.call(method, p.unsqueezed_to(x, axes + 2), *rest), 0)


def _convolution(axes: int) -> Row:
    def lower(
        p: ProgramBuilder,
        x: Operand,
        weight: Operand,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Operand:
        sizes = (per_axis(size, axes) for size in (stride, padding, dilation))
        return _on_batch(p, f"conv{axes}d", axes, x, weight, bias, *sizes, groups)

    return lower


def _transposed(axes: int) -> Row:
    def lower(
        p: ProgramBuilder,
        x: Operand,
        weight: Operand,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Operand:
        sizes = (per_axis(size, axes) for size in (stride, padding, output_padding, dilation))
        return _on_batch(p, f"conv_transpose{axes}d", axes, x, weight, bias, *sizes, groups)

    return lower


def _pool(
    p: ProgramBuilder, method: str, axes: int, x: Operand, sizes: tuple[Any, Any, Any], fourth: Any, ceil_mode: bool
) -> Operand:
    require(not ceil_mode or p.minor >= 21, "a pool with ceil_mode")
    kernel, stride, padding = sizes
    arguments = [*(per_axis(size, axes) for size in (kernel, stride or kernel, padding)), fourth]
    if p.minor >= 21:
        arguments.append(ceil_mode)
    return _on_batch(p, f"{method}_pool{axes}d", axes, x, *arguments)


def _max_pool(axes: int) -> Row:
    return lambda p, x, kernel_size, stride=(), padding=0, dilation=1, ceil_mode=False: _pool(
        p, "max", axes, x, (kernel_size, stride, padding), per_axis(dilation, axes), ceil_mode
    )


def _average_pool(axes: int) -> Row:
    def lower(
        p: ProgramBuilder,
        x: Operand,
        kernel_size: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Operand:
        sizes = (kernel_size, stride, padding)
        if divisor_override is None:
            return _pool(p, "avg", axes, x, sizes, count_include_pad, ceil_mode)
        require(not ceil_mode, "divisor_override with ceil_mode")
        factor = math.prod(per_axis(kernel_size, axes)) / divisor_override
        return p.call("mul_scalar", _pool(p, "avg", axes, x, sizes, True, False), factor)

    return lower


def _resampled(mode: str) -> Row:
    def lower(p: ProgramBuilder, x: Operand, size: Any, *rest: Any) -> Operand:
        corners, scales = rest if len(rest) == 2 else (True, rest[0])
        # Burn takes its coordinates from the two sizes. So does torch, unless it has a scale and no corners to align.
        by_sizes = size or (corners and mode != "nearest")
        whole = by_sizes or all(old * scale % 1 == 0 for old, scale in zip(x.shape[2:], scales, strict=True))
        require(whole, "a scale that gives no whole size")
        require(corners or p.minor >= 21, "resampling that does not align corners")
        return p.call("interpolate", x, p.result.shape[2:], mode, corners)

    return lower


for _axes in (1, 2):
    add(f"conv{_axes}d", _convolution(_axes))
    add(f"max_pool{_axes}d", _max_pool(_axes))
    add(f"avg_pool{_axes}d", _average_pool(_axes))
add("conv_transpose1d", _transposed(1))
add("conv_transpose2d.input", _transposed(2))
add("adaptive_avg_pool1d", lambda p, x, size: _on_batch(p, "adaptive_avg_pool1d", 1, x, size[0]))
add("adaptive_avg_pool2d", lambda p, x, size: _on_batch(p, "adaptive_avg_pool2d", 2, x, per_axis(size, 2)))
add("upsample_nearest2d.vec", _resampled("nearest"))
add("upsample_bilinear2d.vec", _resampled("bilinear"))
SINCE[14].add("conv3d", _convolution(3))
SINCE[14].add("conv_transpose3d.input", _transposed(3))
SINCE[21].add("linalg_cross", lambda p, x, other, dim=-1: p.call("cross", x, other, p.axis(x, dim)))


@SINCE[22].row("layer_norm")
def _(
    p: ProgramBuilder, x: Operand, shape: list[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Operand:
    weight = weight or p.full(shape, 1, "float")
    if len(shape) == 1:
        return p.call("layer_norm", x, weight, bias, eps)
    x, weight, bias = (
        tensor and p.reshaped(tensor, [*tensor.shape[: -len(shape)], math.prod(shape)]) for tensor in (x, weight, bias)
    )
    return p.reshaped(p.call("layer_norm", x, weight, bias, eps), p.result.shape)
