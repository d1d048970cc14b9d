"""How far rounding can move a whole model's outputs, from a few cheap reruns in the model's own dtypes.

`Bounds` is exact but costs up to 64 runs in float64, and gives up on all that follows a mask of huge numbers.
"""

from typing import Any

import torch

from fuzz.case.model import Case, CaseError
from fuzz.eager.aliasing import memory_of
from fuzz.eager.run import leaves, run_once
from fuzz.eager.uninitialised import leaves_memory_unset
from fuzz.oracle.rounding import Error, Ties
from fuzz.oracle.rounding_table import rounding_of
from fuzz.oracle.watch import EagerMode

_WHOLE_UP_TO = 2**11  # whole numbers that every precision holds and adds exactly: positions, masks, counts
_SHAKEN_LEAF = 2**16  # elements; a larger constant is a weight, whose rounding is that of the products that use it
_STATE_EPSILON = 2.0**-10  # converters keep state in fp16 whatever they compute in


def rerun(case: Case, epsilon: float, number: int) -> list[torch.Tensor] | None:
    """The outputs, with every computed float a little off, and other random numbers.

    None if that moved an index or a size out of range.
    """
    given = {name: each.detach() for name, each in leaves(case).items()}
    mode = _Jitter(epsilon, number)
    for name in case.states:
        mode.states.add(memory_of(given[name]))
        mode.shake(given[name], max(epsilon, _STATE_EPSILON))
    for name, tensor in given.items():
        if memory_of(tensor) not in mode.states and (name in case.inputs or tensor.numel() <= _SHAKEN_LEAF):
            given[name] = mode.shake(tensor.clone(), epsilon)
    try:
        with torch.random.fork_rng(devices=[]), mode:
            torch.default_generator.manual_seed(number + 1)
            return run_once(case, given, _call).outputs
    except CaseError:
        return None


def _call(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    result = operator(*args, **kwargs)
    return result.copy_(torch.randn(result.shape) * 100) if leaves_memory_unset(operator) else result


class _Jitter(EagerMode):
    def __init__(self, epsilon: float, number: int) -> None:
        super().__init__()
        self._epsilon, self._random = epsilon, torch.Generator().manual_seed(number)
        self.states: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return result
        rounding = rounding_of(func)
        if rounding.ties is Ties.INDICES or (rounding.ties is Ties.SECOND and isinstance(result, tuple)):
            operand = args[0].double()
            other = func(operand + self._uniform(operand) * (operand.abs() + 1e-30) * 1e-12, *args[1:], **kwargs)
            return (result[0], other[1]) if isinstance(result, tuple) else other
        pointwise = rounding.pointwise or torch.Tag.pointwise in func.tags
        for each in result if isinstance(result, (tuple, list)) else [result]:
            if isinstance(each, torch.Tensor) and memory_of(each) in self.states:
                self.shake(each, max(self._epsilon, _STATE_EPSILON))
            elif isinstance(each, torch.Tensor) and rounding.error is not Error.NONE:
                self.shake(each, self._epsilon, mixes=not pointwise)
        return result

    def shake(self, tensor: torch.Tensor, epsilon: float, mixes: bool = False) -> torch.Tensor:
        """In place. An element that `mixes` many may have lost to cancellation what its neighbours' size allows."""
        if not tensor.is_floating_point() or not tensor.numel() or 0 in tensor.stride():
            return tensor
        size = tensor.abs().nan_to_num_(0, 0, 0)
        if (tensor == tensor.round()).all() and (
            (size <= _WHOLE_UP_TO) | (size > torch.finfo(size.dtype).max / 4)
        ).all():
            return tensor
        if mixes and tensor.dim():
            size += size.mean(-1, keepdim=True).nan_to_num_(0, 0, 0)
        # The largest finite numbers stand for infinities, and must not become them.
        size.masked_fill_(size > torch.finfo(size.dtype).max / 4, 0)
        return tensor.addcmul_(size, self._uniform(tensor), value=epsilon)

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        return torch.empty(like.shape, dtype=like.dtype).uniform_(-1, 1, generator=self._random)
