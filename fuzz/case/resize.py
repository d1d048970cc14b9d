"""A case at the second size of its dynamic axes."""

import base64
import itertools
import math
from dataclasses import replace

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import Case, Tensor


def second_size(case: Case) -> Case | None:
    """None if no axis is dynamic. Values repeat or are cut short to fill the new shapes."""
    if not any(tensor.dynamic for tensor in case.tensors.values()):
        return None
    return replace(case, tensors={name: _resized(tensor) for name, tensor in case.tensors.items()})


def _resized(tensor: Tensor) -> Tensor:
    shape = [tensor.dynamic.get(str(axis), size) for axis, size in enumerate(tensor.shape)]
    count = math.prod(shape)
    if tensor.bytes is not None:
        raw = itertools.cycle(base64.b64decode(tensor.bytes) or b"\0")
        filled = bytes(itertools.islice(raw, count * DTYPES[tensor.dtype].bits // 8))
        return replace(tensor, shape=shape, dynamic={}, bytes=base64.b64encode(filled).decode())
    return replace(
        tensor, shape=shape, dynamic={}, data=list(itertools.islice(itertools.cycle(tensor.data or [0]), count))
    )
