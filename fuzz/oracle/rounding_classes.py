"""How each kernel rounds. Names are those that reach the dispatcher, without the in-place underscore.

A kernel that is in no set gets the widest allowance, so a missing name can hide a small fault but never raise an alarm.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: They only move, select, compare or round, so a correct backend adds no error of its own. Views count too.
EXACT = _names("""
    _local_scalar_dense _to_copy _unique2 _unsafe_index _unsafe_view abs adaptive_max_pool2d adaptive_max_pool3d all
    amax amin aminmax any argmax argmin block_diag bucketize cat ceil channel_shuffle clamp clamp_max clamp_min clone
    constant_pad_nd convert_element_type copy copysign count_nonzero cummax cummin diag_embed diagonal_backward
    embedding empty empty_like empty_strided eq eye fill flip floor fmax fmin full full_like gather ge gt hardshrink
    hardtanh hardtanh_backward im2col index index_fill index_select isfinite isin isinf isnan isneginf isposinf kthvalue
    le lift_fresh logical_and logical_not logical_or logical_xor lt masked_fill masked_scatter masked_select max
    max_pool2d_with_indices max_pool3d_with_indices maximum median min minimum mode nan_to_num ne neg new_empty
    new_empty_strided new_full new_ones new_zeros nonzero ones ones_like pixel_shuffle pixel_unshuffle reflection_pad1d
    reflection_pad2d reflection_pad3d relu repeat repeat_interleave replication_pad1d replication_pad2d
    replication_pad3d roll rot90 round scalar_tensor scatter searchsorted select_backward select_scatter sgn sign
    signbit slice_backward slice_scatter sort stack take threshold threshold_backward topk tril triu trunc
    upsample_nearest1d upsample_nearest2d upsample_nearest3d where zero zeros zeros_like
""")

#: Their error is relative to their operands and their result.
RELATIVE = _names("""
    add addcdiv addcmul div exp exp2 floor_divide frac leaky_relu leaky_relu_backward mul pow reciprocal rsqrt rsub sqrt
    sub _prelu_kernel
""")

#: Backends compute them by adding or taking away multiples of the divisor, so their error is that of their operands.
MODULO = _names("fmod remainder")

#: Sums of many terms, or of products of two. Their error is relative too, and grows with their length.
SUMS = _names("""
    _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d avg_pool3d cumsum index_add index_put mean nansum scatter_add
    sum trace
""")
SUMS_OF_PRODUCTS = _names("addbmm addmm addmv baddbmm bmm convolution convolution_backward dot mm mv")
PRODUCTS = _names("cumprod prod")

#: Run as their parts: a backend may cancel, square or divide in an order that the whole kernel would hide.
NORMS = _names("""
    _native_batch_norm_legit _native_batch_norm_legit_no_training linalg_vector_norm native_batch_norm
    native_batch_norm_backward native_group_norm native_group_norm_backward native_layer_norm native_layer_norm_backward
    std std_mean var var_mean
""")

#: A plain way to compute them takes exp of an operand, which overflows long before their result does.
EXPONENTIAL = _names("""
    _log_softmax _softmax celu cosh elu expm1 log_sigmoid_forward logaddexp logaddexp2 logcumsumexp logsumexp mish sinh
    softplus
""")

#: Which of several equal elements their indices name is unspecified.
TIE_BREAKING = _names("""
    adaptive_max_pool2d adaptive_max_pool3d argmax argmin cummax cummin kthvalue max max_pool2d_with_indices
    max_pool3d_with_indices median min sort topk
""")

#: They do with NaN and the infinities what IEEE 754 says, or only move them.
KEEP_NAN = _names("""
    _to_copy _unsafe_view abs add cat clone constant_pad_nd copy empty empty_like eq fill flip full full_like gather
    ge gt index index_select isfinite isinf isnan le lt masked_fill nan_to_num ne neg new_empty new_full ones_like
    repeat roll scalar_tensor stack sub where zeros_like
""")
#: Beside the exact kernels, those whose result for an infinity is settled, as long as no NaN comes of it.
TAKE_INFINITY = _names("_log_softmax _softmax div exp logsumexp mean mul sigmoid sum tanh")

#: Steps whose result is whatever the memory held.
UNINITIALISED = _names("empty empty_like empty_permuted empty_strided new_empty new_empty_strided")
