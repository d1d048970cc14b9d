"""Lets a user's own model be captured without the calls that are already known to fail, to see what lies past them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzz.eager.models import FlatModule
from fuzz.eager.places import call_site


class Site(NamedTuple):
    """A call is known by its place and its results' shapes, as one place may run for several layers."""

    call: str
    shapes: str


def site_of(call: str, results: Sequence[torch.Tensor]) -> Site:
    return Site(call, str([[int(size) for size in each.shape] for each in results]))


class Bypassing(TorchFunctionMode):
    """Those calls give what they gave on eager. So the module is right only for these inputs."""

    def __init__(self, module: FlatModule, inputs: Sequence[torch.Tensor], sites: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._sites, self._places = set(map(Site._make, sites)), {call for call, _ in sites}
        self._results: dict[tuple[str, Any], list[Any]] = defaultdict(list)  # by place and function; None runs as it is
        self._zero: torch.Tensor | None = None
        self._left: dict[tuple[str, Any], list[Any]] = {}
        with self, module.unchanged():
            module(*inputs)

    def replay(self, inputs: Sequence[torch.Tensor]) -> "Bypassing":
        """For one run. Each result is tied to an input, or a converter would fold all that follows it."""
        self._left = {key: results[::-1] for key, results in self._results.items()}
        self._zero = inputs[0].flatten()[0].float().clamp(-1, 1) * 0
        return self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        key = (call_site(), getattr(func, "__name__", ""))
        if self._zero is not None:
            known = self._left[key].pop() if self._left.get(key) else None
            return func(*args, **kwargs or {}) if known is None else tree_map_only(torch.Tensor, self._tied, known)
        result = func(*args, **kwargs or {})
        if key[0] in self._places:
            tensors = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
            wanted = site_of(key[0], tensors) in self._sites
            self._results[key].append(tree_map_only(torch.Tensor, _copy, result) if wanted else None)
        return result

    def _tied(self, value: torch.Tensor) -> torch.Tensor:
        assert self._zero is not None
        return value if value.dtype == torch.bool else value + self._zero.to(value.dtype)


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()
