"""Measures a unary op's errors in units in the last place (ULP). No verdict depends on them."""

import numpy as np
import torch

from fuzz.eager.arrays import encode_number
from fuzz.findings.accuracy import RIGHT_ULP, Errors, Number
from fuzz.oracle.differences import same


def errors_of(inputs: torch.Tensor, actual: torch.Tensor, reference: torch.Tensor, eager: torch.Tensor) -> Errors:
    """`reference` is the op's result in float64, and `eager` its result in the dtype of the `inputs`."""
    dtype = inputs.dtype
    x, order = inputs.flatten().double().sort(stable=True)
    actual, reference, eager = (tensor.flatten().double()[order] for tensor in (actual, reference, eager))
    error, in_range = _ulp_errors(actual, reference, dtype), reference.to(dtype).isfinite()
    special = {"subnormal": (x != 0) & (x.abs() < torch.finfo(dtype).tiny), "inf": x.isinf(), "nan": x.isnan()}
    ordinary, wrong = x.isfinite() & ~special["subnormal"], error > RIGHT_ULP
    # An op may define these results by the dtype, as `nan_to_num` does, and float64 then gives others.
    special_wrong = [kind for kind, among in special.items() if (among & wrong & ~same(actual, eager)).any()]
    measured = ordinary & in_range
    largest = (measured & (error == error[measured].max())).nonzero().flatten()
    worst = int(largest[nearest_to_one(x[largest])])
    right = x[ordinary][_longest_run(~wrong[ordinary], in_range[ordinary])].tolist()
    return Errors(
        max_ulp=encode_number(float(f"{error[worst].item():.3g}")),
        worst_input=_short(x[worst].item()),
        worst_result=_short(actual[worst].item()),
        worst_reference=float(f"{reference[worst].item():.9g}"),
        right_from=float(_short(right[0])) if right else None,
        right_to=float(_short(right[-1])) if right else None,
        inputs=int(ordinary.sum()),
        wrong=int((ordinary & wrong).sum()),
        special_wrong=tuple(special_wrong),
    )


def nearest_to_one(inputs: torch.Tensor) -> int:
    """The index of the most ordinary input: the one whose size is nearest to 1."""
    return int(inputs.double().abs().log().abs().nan_to_num(torch.inf).argmin())


def _ulp_errors(actual: torch.Tensor, reference: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """In steps of the dtype at the reference. NaN or an infinity is either the rounded reference, or infinitely off.

    Zero has no error where the reference is below the normal range, since kernels may flush such a result.
    """
    limits, size = torch.finfo(dtype), reference.abs()
    exponent = torch.frexp(size.nan_to_num(0).clamp(limits.tiny, limits.max)).exponent
    error = (actual - reference).abs() / (limits.eps * torch.exp2(exponent.double() - 1))
    is_due = ~actual.isfinite() & same(actual, reference.to(dtype).double())
    is_flushed = (actual == 0) & (size < limits.tiny)
    return error.nan_to_num(torch.inf, torch.inf).masked_fill(is_due | is_flushed, 0)


def _longest_run(right: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """The run of right elements in which most of them count, as a mask. Of two such runs it is the later."""
    run = (~right).cumsum(0)
    lengths = torch.bincount(run[right & counts], minlength=1)
    longest = len(lengths) - 1 - lengths.flip(0).argmax()
    return right & (run == longest) & lengths.any()


def _short(value: float) -> Number:
    """In the fewest digits that tell float32 values apart."""
    short: Number = encode_number(float(str(np.float32(value))))
    return short
