"""Builds a case that is called several times, because it has dynamic axes or state."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fuzz.case.model import Array, Case, Role, Sizes, Step, full_name
from fuzz.case.profile import Profile
from fuzz.eager.aliasing import memory_of
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.choices import Chooser
from fuzz.sources.generator.size_arguments import with_sizes
from fuzz.sources.generator.values import ANY, Domain

_LATER_CALLS = 2
_DYNAMIC_SIZES = (7, 8, 9, 10, 12)  # no static axis is drawn with one of these sizes, so they mark a dynamic axis
_WEIGHT = 0.8  # a leaf with at least this chance of being constant is a layer's weight, which is seldom dynamic


class MultiCallBuilder(Builder):
    """Also runs each step at the sizes of the later calls, and rejects it unless the ranks are the same there."""

    def __init__(self, chooser: Chooser, profile: Profile) -> None:
        super().__init__(chooser, replace(profile, gradients=0, empty=0, special=0))
        # For each dynamic size in the first call: the sizes that are allowed, and those used in the later calls.
        self._dynamic: dict[int, tuple[Sizes, list[int]]] = {}
        self._later: list[dict[str, Any]] = [{} for _ in range(_LATER_CALLS)]
        self._calls: list[dict[str, Array]] = [{} for _ in range(_LATER_CALLS)]
        self._may_be_dynamic = False
        # Inside `dynamic_axis_in`: the first leaf that may get the axis, and then the static size that it replaced.
        self._dynamic_leaf: int | None = None
        self._replaced: dict[int, int] | None = None

    def dynamic_size(self) -> int:
        """A new dynamic size, for the shape of a leaf."""
        size = self.pick([size for size in _DYNAMIC_SIZES if size not in self._dynamic])
        least, most = 1 if self.chance(0.2) else self.between(2, size - 1), size + self.between(1, 5)
        if self.chance(0.3):
            self._dynamic[size] = [least, size, most], [least, most]
        else:
            self._dynamic[size] = {"min": least, "max": most}, [self.one_of(least, least, size - 1), most]
        return size

    def _growing_size(self) -> int:
        """A new dynamic size that suits more ops: indices stay valid, and a multiple keeps its divisors."""
        size = self.dynamic_size()
        if self.chance(0.4):
            self._dynamic[size] = [size, 2 * size], [2 * size, size]
        else:
            most = size + self.between(2, 4)
            self._dynamic[size] = {"min": size, "max": most}, [size + 1, most]
        return size

    def is_dynamic(self, size: int) -> bool:
        return size in self._dynamic

    def in_each_call(self, number: Value) -> list[int]:
        """The values of a size that a step has read or computed."""
        return [values[number.name] for values in (self._values, *self._later)]

    @contextlib.contextmanager
    def dynamic_axis_in(self, leaf: int) -> Iterator[None]:
        """Gives a dynamic axis to the leaf with this index, or to the next that can take one, if the block makes it.

        A recipe derives its other shapes from that leaf's, so they follow. A weight that does so becomes an input.
        """
        self._dynamic_leaf, self._replaced = leaf, {}
        try:
            yield
        finally:
            self._dynamic_leaf = self._replaced = None

    def _with_dynamic_axis(self, shape: Sequence[int]) -> list[int]:
        new = [(self._replaced or {}).get(size, size) for size in shape]
        if self._replaced is None or self._dynamic_leaf is None or len(self.leaves) < self._dynamic_leaf:
            return new
        # A size that occurs twice may be tied to an earlier leaf, which would not follow. Some ops do not check that.
        sizes = [*shape, *(size for leaf in self.leaves for size in leaf.shape)]
        unique = [axis for axis, size in enumerate(shape) if size > 1 and sizes.count(size) == 1]
        if axes := unique if self.leaves else range(len(shape)):
            axis, self._dynamic_leaf = self.pick(axes), None
            new[axis] = self._growing_size() if self.flag() else self.dynamic_size()
            if axis in unique:
                self._replaced[shape[axis]] = new[axis]
        return new

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        saved = dict(self._dynamic), [dict(call) for call in self._calls]
        try:
            with super().all_or_nothing():
                yield
        except Rejected:
            self._dynamic, self._calls = saved
            self._may_be_dynamic = False
            raise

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
        self._may_be_dynamic = constant < _WEIGHT or self._replaced is not None
        return super().tensor(self._with_dynamic_axis(shape), dtype, constant, domain)

    def indices(self, shape: Sequence[int], limit: int, negative: bool = False) -> Value:
        self._may_be_dynamic = True
        limit = min([limit, *self._dynamic.get(limit, ((), ()))[1]])
        return super().indices(self._with_dynamic_axis(shape), limit, negative)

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
        if self._dynamic and not op.startswith("operator."):
            args, kwargs = with_sizes(full_name(op), args, kwargs, self._read_size)
        made = super().add_all(op, *args, **kwargs)
        for values in self._later:
            values.update(zip((value.name for value in made), values.pop(""), strict=True))
        return made

    def _read_size(self, size: int) -> Any:
        """A step that reads this size from a leaf if it is dynamic, and otherwise the size itself."""
        holders = (leaf for leaf in self.leaves if size in self._dynamic and size in leaf.shape)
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
