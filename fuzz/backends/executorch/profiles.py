"""What to generate for each delegate. A program tests a delegate only if the delegate takes some of its ops."""

from dataclasses import replace

from fuzz.backends.executorch import stages
from fuzz.backends.exported.backend import PROFILE
from fuzz.case.model import full_name
from fuzz.case.profile import Profile
from fuzz.case.strides import Layout

#: What backends/xnnpack/partition/config takes, as it is or once torch has decomposed it.
_XNNPACK = """
    abs add.Tensor addmm amax avg_pool2d batch_norm bmm cat ceil clamp clamp_max clamp_min constant_pad_nd conv1d
    conv2d conv_transpose1d conv_transpose2d.input cos div.Tensor elu exp floor gelu hardswish hardtanh leaky_relu
    linear log max.dim max_pool1d max_pool2d maximum mean.dim minimum mul.Tensor narrow neg pad permute
    pow.Tensor_Scalar prelu relu relu6 rsqrt sigmoid silu sin slice.Tensor softmax.int sqrt square sub.Tensor t tanh
    transpose.int upsample_bilinear2d.vec adaptive_avg_pool2d
"""
#: XNNPACK seldom takes these, so they are generated only between the others.
_BETWEEN = """
    dropout flatten.using_ints gru.input hardtanh_ lstm.input matmul mm relu_ reshape unflatten.int unsqueeze view zeros
"""
#: The runtime takes no other input that is not contiguous (extension/pybindings/pybindings.cpp).
_PROFILE = replace(PROFILE, input_layouts=(Layout.CHANNELS_LAST,), channels_last=0.08)


def _ops(names: str) -> frozenset[str]:
    return frozenset(full_name(name) for name in names.split())


PROFILES: dict[str, Profile] = {
    stages.PORTABLE: replace(_PROFILE, patterns=0.1),
    stages.XNNPACK: replace(
        _PROFILE,
        ops=_ops(_XNNPACK) | _ops(_BETWEEN),
        focus=_ops(_XNNPACK),
        dtypes=("float32",),
        all_dtypes=("float32", "float16", "bfloat16", "int8"),
        patterns=0.4,
        names=0.06,
        modules=0.1,
        empty=0,
        state=0,
        complex=0,
        control_flow=0,  # XNNPACK takes no predicate, so some step would always be left to the portable kernels
    ),
    stages.COREML: replace(
        _PROFILE, max_rank=5, scalar_inputs=False, patterns=0.4, empty=0, state=0, complex=0, control_flow=0
    ),
}
