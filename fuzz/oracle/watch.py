"""Follows a float64 run kernel by kernel, to learn which values no backend could be held to."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fuzz.oracle import rounding_classes as classes
from fuzz.oracle.precision import Precision

_SIZED_BY_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def kernel_name(kernel: Any) -> str:
    name: str = kernel.overloadpacket.__name__
    return name if name.endswith("__") else name.removesuffix("_")


def magnitude(tensor: torch.Tensor) -> float:
    """The largest finite absolute value, or 0."""
    return tensor.double().abs().nan_to_num(0, 0, 0).max().item() if tensor.numel() else 0.0


def terms(name: str, operands: list[torch.Tensor], result: torch.Tensor) -> int:
    """About how many operand elements meet in one element of the result."""
    if not operands or name in classes.RELATIVE:
        return 1
    if name.startswith("convolution"):
        return max(1, max(each.numel() // max(1, min(each.shape[:2], default=1)) for each in operands[1:]))
    if name in classes.SUMS_OF_PRODUCTS or name.startswith("cum") or "softmax" in name:
        return max(1, *(max(each.shape, default=1) for each in operands))
    return max(1, max(each.numel() for each in operands) // max(1, result.numel()))


def _leans_on_special_values(kernel: Any, name: str, operands: list[torch.Tensor], results: list[torch.Tensor]) -> bool:
    """Backends agree on infinities and NaN only in simple arithmetic, in tests for them, and where they just move."""
    floats = [each for each in [*operands, *results] if each.is_floating_point()]
    if kernel.is_view or name in classes.KEEP_NAN or all(each.isfinite().all() for each in floats):
        return False
    return name not in classes.EXACT | classes.TAKE_INFINITY or any(each.isnan().any() for each in floats)


class EagerMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and guarding against the compiler means a second spent on importing it."""
        return False


class Watch(EagerMode):
    """Marks the memory of every value that is random, uninitialised or out of range, and of all that depends on it."""

    def __init__(self, precision: Precision, int_bits: int) -> None:
        super().__init__()
        self._precision = precision
        # Backends also pass integers through their floats, which hold only so many exactly.
        self._largest_int = min(2 ** (int_bits - 1) - 1, 2 ** (precision.bits + 1))
        self._marked: dict[int, torch.Tensor] = {}  # holding the tensor keeps its address from being reused
        self.sized_by_values = False

    def unspecified(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self._marked

    def call(self, operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Sees whole steps: kernels also ask for fresh memory, but they fill it before they return it."""
        result = operator(*args, **kwargs)
        if hasattr(operator, "overloadpacket") and kernel_name(operator) in classes.UNINITIALISED:
            self._mark(result)
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, operands = kernel_name(func), list(tensors_in([args, list(kwargs.values())]))
        random_state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = func(*args, **kwargs)
        results = list(tensors_in(result))
        self.sized_by_values |= name == "arange" or not _SIZED_BY_VALUES.isdisjoint(func.tags)
        if results and (
            any(map(self.unspecified, operands))
            or (random_state is not None and not random_state.equal(torch.get_rng_state()))
            or (name == "topk" and (args[4:] == (False,) or kwargs.get("sorted") is False))
            or _leans_on_special_values(func, name, operands, results)
            or self._integers_out_of_range(name, operands, results[0])
            or self._terms_overflow(func, name, operands, results[0])
        ):
            self._mark(results)
        return result

    def _mark(self, result: Any) -> None:
        self._marked.update((each.untyped_storage().data_ptr(), each) for each in tensors_in(result) if each.numel())

    def _integers_out_of_range(self, name: str, operands: list[torch.Tensor], result: torch.Tensor) -> bool:
        integers = [each for each in [*operands, result] if not each.is_floating_point() and not each.is_complex()]
        if any(magnitude(each) > self._largest_int for each in integers if each.dtype != torch.bool):
            return True
        if name not in ("_to_copy", "copy") or result.is_floating_point() or result.dtype == torch.bool:
            return False
        source, limits = operands[-1].double(), torch.iinfo(result.dtype)
        return not bool(((source >= limits.min) & (source <= limits.max)).all())

    def _terms_overflow(self, kernel: Any, name: str, operands: list[torch.Tensor], result: torch.Tensor) -> bool:
        if kernel.is_view or name in classes.EXACT | classes.RELATIVE or not operands:
            return False
        largest = self._precision.largest
        if name in classes.PRODUCTS:
            logs = operands[0].double().abs().log().nan_to_num(0, 0, 0)
            return max(logs.clamp(min=0).sum().item(), -logs.clamp(max=0).sum().item()) > math.log(largest) + 2
        size = max(map(magnitude, operands))
        if name in classes.EXPONENTIAL:
            return size > math.log(largest) - 1
        return (size if name in classes.SUMS else size * size) * terms(name, operands, result) > largest
