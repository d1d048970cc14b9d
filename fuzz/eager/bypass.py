"""Captures a user's model without the calls that are known to fail, so that later failures can be found."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzz.eager.models import FlatModule
from fuzz.eager.places import call_site


class Site(NamedTuple):
    """Identifies a call by its source position and its results' shapes, since several layers may share the source."""

    call: str
    shapes: str


def site_of(call: str, results: Sequence[torch.Tensor]) -> Site:
    return Site(call, str([[int(size) for size in result.shape] for result in results]))


class Bypassing(TorchFunctionMode):
    """Replaces the given calls by their results on eager. The module is then correct only for these inputs."""

    def __init__(self, module: FlatModule, inputs: Sequence[torch.Tensor], sites: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._sites = set(map(Site._make, sites))
        self._source_positions = {call for call, _ in sites}
        # The eager results, by source position and function name. None marks a call that is not bypassed.
        self._results: dict[tuple[str, Any], list[Any]] = defaultdict(list)
        self._zero: torch.Tensor | None = None  # None while recording; depends on an input while replaying
        self._remaining: dict[tuple[str, Any], list[Any]] = {}
        with self, module.unchanged():
            module(*inputs)

    def replay(self, inputs: Sequence[torch.Tensor]) -> "Bypassing":
        """Prepares one run. Each result is made to depend on an input, or a converter would fold all that follows."""
        self._remaining = {key: results[::-1] for key, results in self._results.items()}
        self._zero = inputs[0].flatten()[0].float().clamp(-1, 1) * 0
        return self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        key = (call_site(), getattr(func, "__name__", ""))
        if self._zero is not None:
            known = self._remaining[key].pop() if self._remaining.get(key) else None
            if known is None:
                return func(*args, **kwargs or {})
            return tree_map_only(torch.Tensor, self._tied_to_input, known)
        result = func(*args, **kwargs or {})
        if key[0] in self._source_positions:
            tensors = [value for value in tree_leaves(result) if isinstance(value, torch.Tensor)]
            wanted = site_of(key[0], tensors) in self._sites
            self._results[key].append(tree_map_only(torch.Tensor, _copy, result) if wanted else None)
        return result

    def _tied_to_input(self, value: torch.Tensor) -> torch.Tensor:
        assert self._zero is not None
        if value.is_complex():  # a converter may have no cast to a complex dtype
            return torch.complex(self._tied_to_input(value.real), self._tied_to_input(value.imag))
        return value if value.dtype == torch.bool else value + self._zero.to(value.dtype)


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()
