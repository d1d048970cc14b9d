"""Builds a case that is called several times, because it has dynamic axes or state."""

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

_LATER_CALLS = 2
_DYNAMIC_SIZES = (7, 8, 9, 10, 12)  # no static axis is drawn with one of these sizes, so they mark a dynamic axis
_WEIGHT = 0.8  # a leaf with at least this chance of being constant is a layer's weight, and cannot be dynamic
#: A model would pass these ops a dynamic size by reading it from a tensor.
_SHAPING = frozenset("view reshape expand new_zeros new_ones new_full zeros ones full".split())


class MultiCallBuilder(Builder):
    """Also runs each step at the sizes of the later calls, and rejects it unless the ranks are the same there."""

    def __init__(self, draw: Callable[..., int], profile: Profile) -> None:
        super().__init__(draw, replace(profile, gradients=0, empty=0, special=0))
        # For each dynamic size in the first call: the sizes that are allowed, and those used in the later calls.
        self._dynamic: dict[int, tuple[Sizes, list[int]]] = {}
        self._later: list[dict[str, Any]] = [{} for _ in range(_LATER_CALLS)]
        self._calls: list[dict[str, Array]] = [{} for _ in range(_LATER_CALLS)]
        self._may_be_dynamic = False

    def dynamic_size(self) -> int:
        """A new dynamic size, for the shape of a leaf."""
        size = self.pick([size for size in _DYNAMIC_SIZES if size not in self._dynamic])
        least, most = 1 if self.chance(0.2) else self.between(2, size - 1), size + self.between(1, 5)
        if self.chance(0.3):
            self._dynamic[size] = [least, size, most], [least, most]
        else:
            self._dynamic[size] = {"min": least, "max": most}, [self.one_of(least, least, size - 1), most]
        return size

    def dynamic_axes(self, x: Value) -> list[int]:
        """The axes of `x` whose size differs in some later call."""
        return [
            axis for axis, size in enumerate(x.shape) if any(call[x.name].size(axis) != size for call in self._later)
        ]

    def state(self, shape: Sequence[int], dtype: str) -> Value:
        """A new state. It starts as zeros, as a runtime's states do."""
        value = self.literal(np.zeros(shape), dtype)
        self.tensors[value.name] = replace(self.tensors[value.name], role=Role.STATE)
        self._unwritable.remove(memory_of(value.tensor))
        return value

    def position(self, limit: int, count: int = 1) -> Value:
        """An input of `count` consecutive indices, which start somewhere else in each call."""
        starts = self.random.integers(0, limit - count + 1, 1 + _LATER_CALLS)
        value = self.literal(starts[0] + np.arange(count), self.one_of("int64", "int64", "int32"), 0)
        for call, start in zip(self._calls, starts[1:].tolist(), strict=True):
            call[value.name] = Array(dtype=value.dtype, shape=[count], data=list(range(start, start + count)))
        return value

    def tensor(self, shape: Sequence[int], dtype: str, constant: float = 0.5, domain: Domain = ANY) -> Value:
        self._may_be_dynamic = constant < _WEIGHT
        return super().tensor(shape, dtype, constant, domain)

    def indices(self, shape: Sequence[int], limit: int, negative: bool = False) -> Value:
        self._may_be_dynamic = True
        return super().indices(shape, min([limit, *self._dynamic.get(limit, ((), ()))[1]]), negative)

    def literal(self, data: Any, dtype: str, constant: float = 1) -> Value:
        """Later calls repeat these values, so a leaf whose values must be distinct or sorted cannot be dynamic."""
        may_be_dynamic, self._may_be_dynamic = self._may_be_dynamic, False
        axes = {axis: self._dynamic[size] for axis, size in enumerate(np.shape(data)) if size in self._dynamic}
        if axes and not (may_be_dynamic and np.size(data)):  # an empty leaf may have to be a constant
            raise Rejected
        value = super().literal(data, dtype, 0 if axes else constant)
        flexible = {str(axis): allowed for axis, (allowed, _) in axes.items()}
        self.tensors[value.name] = replace(self.tensors[value.name], flexible=flexible)
        for index, (values, call) in enumerate(zip(self._later, self._calls, strict=True)):
            shape = [axes[axis][1][index] if axis in axes else size for axis, size in enumerate(value.shape)]
            values[value.name] = torch.tensor(np.resize(data, shape), dtype=value.tensor.dtype)
            if axes:
                call[value.name] = Array(dtype=dtype, shape=shape)
        return value

    def add_all(self, op: str, *args: Any, **kwargs: Any) -> list[Value]:
        if op in _SHAPING:
            args = tuple(list(map(self._read_size, arg)) if isinstance(arg, list) else arg for arg in args)
        made = super().add_all(op, *args, **kwargs)
        for values in self._later:
            values.update(zip((value.name for value in made), values.pop(""), strict=True))
        return made

    def _read_size(self, size: Any) -> Any:
        """A step that reads this size from a leaf if it is dynamic, and otherwise the size itself."""
        holders = (leaf for leaf in self.leaves if type(size) is int and size in self._dynamic and size in leaf.shape)
        return self.add("sym_size.int", x, x.shape.index(size)) if (x := next(holders, None)) else size

    def _run(self, step: Step) -> Sequence[Any]:
        results = super()._run(step)
        for values in self._later:
            values[""] = self._results(step, values)  # they get their names once the step is kept
            if [getattr(value, "ndim", None) for value in values[""]] != [
                getattr(result, "ndim", None) for result in results
            ]:
                raise Rejected
        return results

    def case(self, outputs: list[str]) -> Case:
        """If the case has state, each call gets different values, so that a stale state changes the result."""
        case = super().case(outputs)
        calls = [{name: array for name, array in call.items() if name in case.tensors} for call in self._calls]
        for name, tensor in case.inputs.items() if case.states else ():
            for call in calls if tensor.dtype.startswith("float") else ():
                array = call.get(name) or Array(dtype=tensor.dtype, shape=tensor.shape)
                data = self.random.choice(tensor.data or [], array.size) * self.one_of(1, 2, 0.5)
                call[name] = replace(array, data=data.tolist())
        return replace(case, calls=calls)
