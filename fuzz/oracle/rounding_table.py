"""How each kernel rounds. Names are those that reach the dispatcher, without the in-place underscore.

A kernel has one record, and `name.overload` has its own where it differs. Views compute nothing and need none.
"""

import functools
from dataclasses import replace
from typing import Any

from fuzz.oracle.rounding import Error, Intermediate, Rounding, Specials, Terms, Ties

#: For a kernel with no record, as a user's model may have. It can hide a small fault, but never raises an alarm.
WIDEST = Rounding()

_EXACT = Rounding(Error.NONE, overflow=Intermediate.RESULT, specials=Specials.INFINITY)
_MOVES = replace(_EXACT, specials=Specials.ALL)
_RELATIVE = Rounding(Error.RELATIVE, Terms.ONE, Intermediate.RESULT, pointwise=True)
_MODULUS = replace(_RELATIVE, overflow=Intermediate.SQUARES)  # through the sum of the squares of the two parts
_SUM = Rounding(Error.RELATIVE, overflow=Intermediate.SUM)
_EXPONENTIAL = Rounding(overflow=Intermediate.EXPONENTIAL)
_GATED = Rounding(scales_with_operands=True)
_SUMMED_SLOPES = Rounding(Error.GRADIENT, Terms.AXIS)
_SOFTMAX = Rounding(Error.UNIT, Terms.AXIS, Intermediate.SOFTMAX, Specials.INFINITY)


def _unsorted(args: Any, kwargs: dict[str, Any]) -> bool:
    return args[4:] == (False,) or kwargs.get("sorted") is False


_GROUPS: dict[str, Rounding] = {
    # They only move, select, compare or round, so a correct backend adds no error of its own.
    """
    _unsafe_view cat clone constant_pad_nd empty empty_like eq fill flip full full_like gather ge gt index index_select
    isfinite isinf isnan le lt masked_fill nan_to_num ne neg new_empty new_full ones_like repeat roll scalar_tensor
    stack where zeros_like
    """: _MOVES,
    """
    alias_copy as_strided_copy detach_copy diagonal_copy expand_copy lift_fresh_copy narrow_copy permute_copy
    select_copy slice_copy split_copy split_with_sizes_copy squeeze_copy t_copy transpose_copy unbind_copy unfold_copy
    unsqueeze_copy view_copy
    """: _MOVES,
    "masked_scatter_backward view_as_real_copy": _EXACT,
    """
    _conj_physical _local_scalar_dense _unique2 _unsafe_index all any block_diag bucketize channel_shuffle complex
    conj_physical convert_element_type copysign count_nonzero diag_embed diagonal_backward embedding empty_strided equal
    eye hardshrink hardtanh_backward im2col index_copy index_fill isin isneginf isposinf lift_fresh logical_and
    logical_not logical_or logical_xor masked_scatter masked_select mode new_empty_strided new_ones new_zeros nonzero
    ones pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d relu repeat_interleave
    replication_pad1d replication_pad2d replication_pad3d rot90 scatter searchsorted select_backward select_scatter
    signbit slice_backward slice_scatter take threshold threshold_backward tril triu upsample_nearest1d
    upsample_nearest2d upsample_nearest3d zero zeros
    """: _EXACT,
    """
    amax amin aminmax ceil clamp clamp_max clamp_min floor fmax fmin hardtanh maximum minimum round sign trunc
    """: replace(_EXACT, loses_zero_sign=True),
    "_to_copy copy": replace(_MOVES, casts=True),
    "abs": replace(_MOVES, if_complex=_MODULUS),
    "sgn": replace(_EXACT, if_complex=_MODULUS),
    "round.decimals": replace(_EXACT, error=Error.ABSOLUTE),  # it scales by a power of ten first
    "argmax argmin": replace(_EXACT, ties=Ties.INDICES),
    """
    adaptive_max_pool2d adaptive_max_pool3d cummax cummin kthvalue max max_pool2d_with_indices max_pool3d_with_indices
    median min sort
    """: replace(_EXACT, ties=Ties.SECOND, loses_zero_sign=True),
    "topk": replace(_EXACT, ties=Ties.SECOND, unordered=_unsorted),
    # Arithmetic, element by element.
    """
    _prelu_kernel addcdiv exp2 floor_divide frac leaky_relu leaky_relu_backward native_dropout rsub
    """: _RELATIVE,
    "addcmul": replace(_RELATIVE, reorders_factors=True),
    "lerp": Rounding(reorders_factors=True),
    "add sub": replace(_RELATIVE, specials=Specials.ALL),
    "exp mul": replace(_RELATIVE, specials=Specials.INFINITY, if_complex=_RELATIVE),
    "div": replace(_RELATIVE, specials=Specials.INFINITY, if_complex=_MODULUS),
    "reciprocal rsqrt sqrt": replace(_RELATIVE, if_complex=_MODULUS),
    "pow": replace(_RELATIVE, whole_exponent=True, if_complex=replace(_MODULUS, whole_exponent=True)),
    "fmod remainder": Rounding(Error.OPERANDS, pointwise=True),
    # Functions that backends approximate, and their slopes.
    """
    acos acosh angle asin asinh atan atan2 atanh cos digamma erf erfc hardsigmoid hypot lgamma log log10 log1p log2
    logit polar sin sinc softshrink tan
    """: WIDEST,
    "rrelu_with_noise": replace(WIDEST, pointwise=True),
    "gelu hardswish silu": replace(_GATED, pointwise=True),
    "_weight_norm_interface glu": _GATED,
    "_scaled_dot_product_flash_attention_for_cpu": replace(_GATED, takes_masks=True),
    "sigmoid tanh": Rounding(specials=Specials.INFINITY, if_complex=WIDEST),
    """
    gelu_backward logit_backward native_dropout_backward sigmoid_backward silu_backward tanh_backward
    """: Rounding(Error.GRADIENT, pointwise=True),
    """
    _prelu_kernel_backward elu_backward glu_backward hardshrink_backward hardsigmoid_backward hardswish_backward
    log_sigmoid_backward mish_backward rrelu_with_noise_backward softplus_backward softshrink_backward
    """: WIDEST,
    # A plain way to compute them takes exp of an operand, which overflows long before their result does.
    "celu cosh elu expm1 logaddexp logaddexp2 logcumsumexp sinh softplus": _EXPONENTIAL,
    "log_sigmoid_forward": replace(_EXPONENTIAL, pointwise=True),
    "mish": replace(_EXPONENTIAL, scales_with_operands=True),
    "logsumexp": replace(_EXPONENTIAL, error=Error.UNIT, specials=Specials.INFINITY),
    "_log_softmax": _SOFTMAX,
    "_softmax": replace(_SOFTMAX, scales_with_operands=True),
    "_masked_softmax _safe_softmax": Rounding(Error.UNIT, Terms.AXIS, scales_with_operands=True),
    "_log_softmax_backward_data _masked_softmax_backward _softmax_backward_data": Rounding(terms=Terms.AXIS),
    # Sums and products of many terms.
    """
    _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d avg_pool3d index_add index_put nansum scatter_add trace
    """: _SUM,
    "mean sum": replace(_SUM, specials=Specials.INFINITY),
    "cumsum": replace(_SUM, terms=Terms.AXIS),
    # Their terms are weighted by sines, which are only accurate to an epsilon where they should be zero.
    "_fft_c2c _fft_c2r _fft_r2c": replace(_SUM, error=Error.ABSOLUTE, terms=Terms.AXIS),
    "addbmm addmm addmv baddbmm bmm dot mm mv": Rounding(Error.RELATIVE, Terms.AXIS),
    "convolution convolution_backward": Rounding(Error.RELATIVE, Terms.WINDOW),
    "prod": Rounding(Error.RELATIVE, overflow=Intermediate.PRODUCT),
    "cumprod": Rounding(Error.RELATIVE, Terms.AXIS, Intermediate.PRODUCT),
    # A backend may cancel, square or divide in an order that the whole kernel would hide.
    """
    _native_batch_norm_legit _native_batch_norm_legit_no_training linalg_vector_norm native_batch_norm
    native_batch_norm_backward native_group_norm native_group_norm_backward native_layer_norm native_layer_norm_backward
    std std_mean var var_mean
    """: Rounding(Error.PARTS),
    # Layers and losses that backends build from other ops, in many ways.
    """
    _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward affine_grid_generator linalg_cross mse_loss
    mse_loss_backward nll_loss2d_backward nll_loss2d_forward nll_loss_backward nll_loss_forward norm upsample_bicubic2d
    upsample_bicubic2d_backward upsample_bilinear2d upsample_bilinear2d_backward upsample_linear1d
    upsample_linear1d_backward vdot
    """: WIDEST,
    "_upsample_bicubic2d_aa _upsample_bicubic2d_aa_backward": WIDEST,
    "_cdist_backward _cdist_forward _euclidean_dist _pdist_backward _pdist_forward": Rounding(terms=Terms.AXIS),
    "_linalg_svd": WIDEST,  # for a matrix's spectral norm
    "grid_sampler_2d": Rounding(has_coordinates=True),
    # Each slope is a weighted sum of their other operands, whose terms may cancel to zero.
    "_scaled_dot_product_flash_attention_for_cpu_backward _weight_norm_interface_backward": _SUMMED_SLOPES,
    "grid_sampler_2d_backward": replace(_SUMMED_SLOPES, has_coordinates=True),
    # They add up every place that an element was copied to.
    """
    _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward adaptive_max_pool2d_backward
    adaptive_max_pool3d_backward avg_pool2d_backward avg_pool3d_backward col2im embedding_dense_backward
    max_pool2d_with_indices_backward max_pool3d_with_indices_backward reflection_pad1d_backward
    reflection_pad2d_backward reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward
    replication_pad3d_backward unfold_backward upsample_nearest1d_backward upsample_nearest2d_backward
    upsample_nearest3d_backward
    """: WIDEST,
    # Ramps and windows, which backends compute from a rounded step.
    "arange": Rounding(sized_by_values=True),
    "hann_window": WIDEST,
    "linspace": Rounding(cuts_floats=True),
    # Integers take no jitter, and random values are not judged.
    "bitwise_and bitwise_not bitwise_or bitwise_xor rand rand_like randint randn randn_like": WIDEST,
    # A view that torch does not declare as one.
    "unsafe_split": WIDEST,
}


def _by_name(groups: dict[str, Rounding]) -> dict[str, Rounding]:
    table: dict[str, Rounding] = {}
    for names, rounding in groups.items():
        for name in names.split():
            if name in table:
                raise ValueError(f"{name} has two records")
            table[name] = rounding
    return table


TABLE = _by_name(_GROUPS)


def kernel_name(kernel: Any) -> str:
    name: str = kernel.overloadpacket.__name__
    return name if name.endswith("__") else name.removesuffix("_")


@functools.cache
def rounding_of(kernel: Any, is_complex: bool = False) -> Rounding:
    name = kernel_name(kernel)
    rounding = TABLE.get(f"{name}.{kernel._overloadname}") or TABLE.get(name, WIDEST)
    return rounding.if_complex if is_complex and rounding.if_complex else rounding
