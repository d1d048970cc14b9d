"""How a case's own tensors get onto the device."""

from collections.abc import Mapping
from typing import Any

from fuzz.backends.ttnn.calls import CallBuilder
from fuzz.backends.ttnn.sharding import STRATEGIES, sharded
from fuzz.case.model import Role, Tensor


def placement(tensor: Tensor, options: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of `from_torch`. Only inputs are sharded: weights stay interleaved, as they do in models."""
    placed: dict[str, Any] = dict(CallBuilder(options).placed(tensor.dtype))
    if options["memory"] in STRATEGIES and tensor.role == Role.INPUT and len(tensor.shape) > 1 and tensor.size:
        placed["memory_config"] = sharded(tensor.shape, options["memory"], options["layout"])
    return placed
