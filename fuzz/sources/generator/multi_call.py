"""A case of several calls under construction: one with flexible axes, or with state."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fuzz.case.model import Array, Case, Role, Sizes, Step
from fuzz.case.profile import Profile
from fuzz.eager.aliasing import memory_of
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.values import ANY, Domain

_FURTHER = 2  # calls
_EXAMPLES = (7, 8, 9, 10, 12)  # no fixed axis is drawn with such a size, so it marks a flexible one
_WEIGHT = 0.8  # a leaf that is a constant at least this often is a layer's own, whose shape cannot follow the input
#: Where these are given a flexible axis's size, a model reads it from a tensor.
_SHAPING = frozenset("view reshape expand new_zeros new_ones new_full zeros ones full".split())


class Calling(Builder):
    """Each step also runs at the sizes of the further calls, and must give the same ranks there."""

    def __init__(self, draw: Callable[..., int], profile: Profile) -> None:
        super().__init__(draw, replace(profile, gradients=0, empty=0, special=0))
        self._flexible: dict[int, tuple[Sizes, list[int]]] = {}  # by the first call's size: those allowed, and used
        self._later: list[dict[str, Any]] = [{} for _ in range(_FURTHER)]
        self._calls: list[dict[str, Array]] = [{} for _ in range(_FURTHER)]
        self._may_follow = False

    def flexible_size(self) -> int:
        """A new one, for the shape of a leaf."""
        size = self.pick([each for each in _EXAMPLES if each not in self._flexible])
        least, most = 1 if self.chance(0.2) else self.between(2, size - 1), size + self.between(1, 5)
        if self.chance(0.3):
            self._flexible[size] = [least, size, most], [least, most]
        else:
            self._flexible[size] = {"min": least, "max": most}, [self.one_of(least, least, size - 1), most]
        return size

    def varying(self, x: Value) -> list[int]:
        """Its axes that have another size in some call."""
        return [axis for axis, size in enumerate(x.shape) if any(it[x.name].size(axis) != size for it in self._later)]

    def state(self, shape: Sequence[int], dtype: str) -> Value:
        """It starts from zeros, as a runtime's do."""
        value = self.literal(np.zeros(shape), dtype)
        self.tensors[value.name] = replace(self.tensors[value.name], role=Role.STATE)
        self._unwritable.remove(memory_of(value.tensor))
        return value

    def position(self, limit: int, count: int = 1) -> Value:
        """An input with that many places in a row, which move on from call to call."""
        starts = self.random.integers(0, limit - count + 1, 1 + _FURTHER)
        value = self.literal(starts[0] + np.arange(count), self.one_of("int64", "int64", "int32"), 0)
        for call, start in zip(self._calls, starts[1:].tolist(), strict=True):
            call[value.name] = Array(dtype=value.dtype, shape=[count], data=list(range(start, start + count)))
        return value

    def tensor(self, shape: Sequence[int], dtype: str, constant: float = 0.5, domain: Domain = ANY) -> Value:
        self._may_follow = constant < _WEIGHT
        return super().tensor(shape, dtype, constant, domain)

    def indices(self, shape: Sequence[int], limit: int, negative: bool = False) -> Value:
        self._may_follow = True
        return super().indices(shape, min([limit, *self._flexible.get(limit, ((), ()))[1]]), negative)

    def literal(self, data: Any, dtype: str, constant: float = 1) -> Value:
        """A further call repeats its numbers, which would spoil any that were made to be distinct or sorted."""
        may_follow, self._may_follow = self._may_follow, False
        axes = {axis: self._flexible[size] for axis, size in enumerate(np.shape(data)) if size in self._flexible}
        if axes and not may_follow:
            raise Rejected
        value = super().literal(data, dtype, 0 if axes else constant)
        flexible = {str(axis): allowed for axis, (allowed, _) in axes.items()}
        self.tensors[value.name] = replace(self.tensors[value.name], flexible=flexible)
        for place, (values, call) in enumerate(zip(self._later, self._calls, strict=True)):
            shape = [axes[axis][1][place] if axis in axes else size for axis, size in enumerate(value.shape)]
            values[value.name] = torch.tensor(np.resize(data, shape), dtype=value.tensor.dtype)
            call.update({value.name: Array(dtype=dtype, shape=shape)} if axes else {})
        return value

    def add_all(self, op: str, *args: Any, **kwargs: Any) -> list[Value]:
        if op in _SHAPING:
            args = tuple(list(map(self._read, each)) if isinstance(each, list) else each for each in args)
        made = super().add_all(op, *args, **kwargs)
        for values in self._later:
            values.update(zip((each.name for each in made), values.pop(""), strict=True))
        return made

    def _read(self, size: Any) -> Any:
        holders = (each for each in self.leaves if type(size) is int and size in self._flexible and size in each.shape)
        return self.add("sym_size.int", x, x.shape.index(size)) if (x := next(holders, None)) else size

    def _run(self, step: Step) -> Sequence[Any]:
        results = super()._run(step)
        for values in self._later:
            values[""] = self._results(step, values)  # they get their names once the step is kept
            if [getattr(each, "ndim", None) for each in values[""]] != [getattr(it, "ndim", None) for it in results]:
                raise Rejected
        return results

    def case(self, outputs: list[str]) -> Case:
        """With state, each call has its own numbers, so that a stale value shows."""
        case = super().case(outputs)
        calls = [{name: it for name, it in call.items() if name in case.tensors} for call in self._calls]
        for name, tensor in case.inputs.items() if case.states else ():
            for call in calls if tensor.dtype.startswith("float") else ():
                array = call.get(name) or Array(dtype=tensor.dtype, shape=tensor.shape)
                data = self.random.choice(tensor.data or [], array.size) * self.one_of(1, 2, 0.5)
                call[name] = replace(array, data=data.tolist())
        return replace(case, calls=calls)
