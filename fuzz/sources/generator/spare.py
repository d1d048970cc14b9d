"""Optional arguments that recipes omit, because they seldom matter or mean the same for every op."""

import functools
from typing import Any

from fuzz.eager.operators import find_operator
from fuzz.sources.generator.builder import Builder

_VALUES: dict[str, tuple[Any, ...]] = {
    "align_to_window": (True,),
    "alpha": (2, -1),
    "copy": (True,),
    "cudnn_enable": (False,),
    "cudnn_enabled": (False,),
    "device": ("cpu",),
    "dim1": (0, 1),
    "dim2": (0, 1),
    "dtype": ("torch.float32", "torch.float16"),
    "eps": (1e-6, 0.1),
    "implicit": (True,),
    "input_scale": (0.5, 2.0),
    "label_smoothing": (0.1,),
    "layout": ("torch.strided",),
    "memory_format": ("torch.contiguous_format", "torch.channels_last", "torch.preserve_format"),
    "non_blocking": (True,),
    "out_int32": (True,),
    "padding_idx": (0,),
    "pin_memory": (False,),
    "scale": (0.5, 2.0),
    "scale_grad_by_freq": (True,),
    "side": ("left", "right"),
    "sorted": (False,),
    "sparse": (True,),
    "sparse_grad": (True,),
}
#: With these, the gradient is not the true derivative.
CHANGE_GRADIENTS = frozenset({"padding_idx", "scale_grad_by_freq", "sparse", "sparse_grad"})


def spare_argument(b: Builder, op: str, positional: int) -> dict[str, Any]:
    """One such argument that follows the first `positional` arguments, if the op has any."""
    names = [name for name in _spare(op, positional) if not (b.gradients and name in CHANGE_GRADIENTS)]
    return {(name := b.pick(names)): b.pick(_VALUES[name])} if names else {}


@functools.cache
def _spare(op: str, positional: int) -> list[str]:
    return [parameter.name for parameter in find_operator(op).parameters[positional:] if parameter.name in _VALUES]
