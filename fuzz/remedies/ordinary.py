"""Ordinary equivalents of the internal ops that torch's decompositions call. A fix script may copy this."""

import re
from typing import Any

import torch

ORDINARY = {
    "_unsafe_index": torch.ops.aten.index.Tensor,
    "_unsafe_index_put": torch.ops.aten.index_put.default,
    "_unsafe_view": torch.ops.aten.reshape.default,
    "mT": lambda x: x.transpose(-2, -1),
} | dict.fromkeys(("lift_fresh", "alias", "detach_"), lambda x: x)


class InOrdinaryOps(torch.overrides.TorchFunctionMode):
    """Replaces the internal ops of torch's decompositions, which converters lack."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0]
        if re.search("full|fill|scalar_tensor", name):  # the tracer cannot record a bool as a fill value
            args = [int(arg) if isinstance(arg, bool) else arg for arg in args]
        elif isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
            func = getattr(func, "impl_aten", ORDINARY.get(name, func))
        return func(*args, **kwargs or {})
