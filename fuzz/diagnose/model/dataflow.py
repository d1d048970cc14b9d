"""Follows one eager run op by op, to say how each tensor was computed, and from which inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzz.eager.aliasing import memory_of
from fuzz.oracle.marking import EagerMode

#: An input's index, or a buffer's name.
Source = int | str

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OVERWRITES = ("copy_", "fill_", "zero_")
_COST_OF_AN_OP = 2**12  # in elements: what calling any op from Python takes about as long as
_LARGEST_SIZE = 2**24  # a number that an op takes from a tensor may become a size, which must fit in memory


class TooMuchWork(Exception):
    """The run has passed its limit. A loop whose count comes from the data may never end."""


@dataclass(frozen=True)
class Origin:
    #: Equal in two runs if the same ops, with the same constants, led from the inputs to the tensor.
    path: int
    sources: frozenset[Source] = frozenset()  # those that its values depend on
    has_dynamic_size: bool = False  # whether its shape may depend on their values too, as after `nonzero`


class Dataflow(EagerMode):
    def __init__(self, most_work: float) -> None:
        super().__init__()
        self.work, self._most_work = 0, most_work
        self.compared_with: dict[float, None] = {}  # the numbers that a source's values were compared with, in order
        self.dynamic_sizes: set[int] = set()  # the sizes that came from the data
        #: The numbers that the current torch function has taken from tensors, as `x[:count]` does, with their sources.
        self.taken: list[tuple[Any, Origin]] = []
        self._tensors: dict[int, tuple[torch.Tensor, Origin]] = {}  # holding a tensor keeps its id from being reused
        self._memory: dict[int, Origin] = {}  # of the last write, which every view of that memory sees

    def assign(self, tensor: torch.Tensor, origin: Origin) -> None:
        self._tensors[id(tensor)] = tensor, origin
        self._memory.setdefault(_memory(tensor), origin)

    def origin_of(self, tensor: torch.Tensor) -> Origin:
        if id(tensor) not in self._tensors:
            self.assign(tensor, self._memory.get(_memory(tensor)) or Origin(fingerprint(tensor)))
        return joined("", [self._tensors[id(tensor)][1], self._memory[_memory(tensor)]])

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():  # under TorchScript it is still on, and would see our own calls
            return self._followed(func, args, kwargs or {})

    def _followed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        origin = self._of_result(func, name, args, kwargs)
        result = func(*args, **kwargs)
        results = [value for value in tree_leaves(result) if isinstance(value, torch.Tensor)]
        self.work += _COST_OF_AN_OP + sum(tensor.numel() for tensor in results)
        if self.work > self._most_work:
            raise TooMuchWork
        if origin.sources and torch.Tag.data_dependent_output in func.tags:
            self._take(result, origin)
        if origin.sources and name in _COMPARISONS and isinstance(args[1], (int, float)):
            self.compared_with[args[1]] = None
        if origin.sources and _is_sized_by_values(func, name, args):
            origin = Origin(origin.path, origin.sources, True)
            self.dynamic_sizes.update(tensor.shape[0] for tensor in results if tensor.dim())
        for index, tensor in enumerate(results):
            self.assign(tensor, joined(index, [origin]))
        for tensor in _written(func, args, kwargs):
            self._memory[_memory(tensor)] = origin
        return result

    def _of_result(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Origin:
        leaves = tree_leaves((args, kwargs))
        origins = [self.origin_of(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if origins and _ignores_values_of_first(name, args) and not origins[0].has_dynamic_size:
            origins[0] = Origin(0)
        others = [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]
        return joined((str(func), repr(others)), [*origins, *(origin for _, origin in self.taken)])

    def _take(self, number: Any, origin: Origin) -> None:
        self.taken.append((number, Origin(0, origin.sources, True)))
        if type(number) is int:
            if abs(number) > _LARGEST_SIZE and self._most_work < torch.inf:
                raise TooMuchWork
            self.dynamic_sizes.add(number)


def joined(label: object, origins: Iterable[Origin]) -> Origin:
    origins = list(origins)
    return Origin(
        hash((label, *(origin.path for origin in origins))),
        frozenset().union(*(origin.sources for origin in origins)),
        any(origin.has_dynamic_size for origin in origins),
    )


def fingerprint(tensor: torch.Tensor) -> int:
    """Equal for tensors with the same shape and values."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        plain = tensor.int_repr() if tensor.is_quantized else tensor.detach().to_dense()
        flat = plain.resolve_conj().resolve_neg().flatten()
        raw = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
        return hash((tuple(tensor.shape), raw))


def _memory(tensor: torch.Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return memory_of(tensor) if tensor.layout == torch.strided else id(tensor)


def _ignores_values_of_first(name: str, args: Any) -> bool:
    """Whether the op takes only a shape or a dtype from its first operand, or overwrites all of its memory."""
    if name in _OVERWRITES:
        return bool(args[0].nbytes == args[0].untyped_storage().nbytes())
    return name.startswith("new_") or name.endswith("_like")


def _is_sized_by_values(func: Any, name: str, args: Any) -> bool:
    if name == "index":
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
    return torch.Tag.dynamic_output_shape in func.tags


def _written(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    arguments = func._schema.arguments
    given = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
    written = [
        given.get(argument.name) for argument in arguments if argument.alias_info and argument.alias_info.is_write
    ]
    return [value for value in tree_leaves(written) if isinstance(value, torch.Tensor)]
