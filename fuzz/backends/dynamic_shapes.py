"""The rule by which a module with dynamic shapes is exported, in workers and in printed tests alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch

from fuzz.backends.interface import Axis
from fuzz.case.calls import further_inputs
from fuzz.case.model import Case, Tensor

#: For each input, its dynamic axes by index.
DynamicAxes = Sequence[Mapping[int, Axis]]
#: For each call, the shape of each input.
CallShapes = Sequence[Sequence[Sequence[int]]]


class Ranges(Enum):
    """What the exported program must say about the range of each dynamic axis. That depends on who reads it."""

    #: The whole range, for a converter that takes its input ranges from the program. Export raises if it cannot keep
    #: a range. `Dim.DYNAMIC` will not do there, since its ranges never include the size 1.
    EXACT = auto()
    #: An upper bound, for a runtime that plans its memory. Export may narrow the range. Needs torch 2.8 or later.
    BOUNDED = auto()
    #: Nothing, for a converter that is given the ranges separately. Export may narrow the range.
    OPEN = auto()


@dataclass(frozen=True)
class _Dim:
    """A `torch.export.Dim`. Without a name it is `Dim.DYNAMIC`."""

    name: str
    bounds: Mapping[str, int]

    def build(self) -> Any:
        if self.name:
            return torch.export.Dim(self.name, **self.bounds)
        return torch.export.Dim.DYNAMIC(**self.bounds) if self.bounds else torch.export.Dim.DYNAMIC

    def __str__(self) -> str:
        bounds = [f"{key}={size}" for key, size in self.bounds.items()]
        if self.name:
            arguments = ", ".join([f'"{self.name}"', *bounds])
            return f"torch.export.Dim({arguments})"
        return f"torch.export.Dim.DYNAMIC({', '.join(bounds)})" if bounds else "torch.export.Dim.DYNAMIC"


@dataclass(frozen=True)
class DynamicShapes:
    calls: CallShapes
    axes: DynamicAxes
    ranges: Ranges

    @staticmethod
    def of_case(case: Case, ranges: Ranges) -> "DynamicShapes":
        first = [tensor.shape for tensor in case.inputs.values()]
        later = [[call[name].shape for name in case.inputs] for call in further_inputs(case)]
        axes = [
            dynamic_axes(tensor, [shapes[index] for shapes in later])
            for index, tensor in enumerate(case.inputs.values())
        ]
        return DynamicShapes([first, *later], axes, ranges)

    @property
    def example(self) -> int:
        """The index of the call to export with: the first with no dynamic axis of size 1, which export makes static."""
        for index, shapes in enumerate(self.calls):
            if all(shape[axis] > 1 for shape, axes in zip(shapes, self.axes, strict=False) for axis in axes):
                return index
        return 0

    def argument(self, inputs: Sequence[torch.Tensor]) -> Any:
        """The value of `dynamic_shapes` for `torch.export.export`, given the tensors of the example call."""
        if not any(self.axes):
            return None
        collection: Any = torch.export.ShapesCollection()
        for tensor, dims in zip(inputs, self._dims(), strict=False):
            if dims:
                collection[tensor] = {axis: dim.build() for axis, dim in dims.items()}
        return collection

    def source(self) -> list[str]:
        """The same value as Python source: one dict for each input."""
        return ["{" + ", ".join(f"{axis}: {dim}" for axis, dim in dims.items()) + "}" for dims in self._dims()]

    def _dims(self) -> list[dict[int, _Dim]]:
        return [{axis: self._dim(index, axis) for axis in axes} for index, axes in enumerate(self.axes)]

    def _dim(self, input_index: int, axis_index: int) -> _Dim:
        axis = self.axes[input_index][axis_index]
        if self.ranges == Ranges.OPEN:
            return _Dim("", {})
        if self.ranges == Ranges.BOUNDED:
            largest = max(shapes[input_index][axis_index] for shapes in self.calls)
            return _Dim("", {"max": max(axis.most or 0, largest)})
        bounds = {"min": axis.least} if axis.least > 1 else {}
        if axis.most is not None:
            bounds["max"] = axis.most
        return _Dim(axis.name, bounds)


def dynamic_axes(tensor: Tensor, later: Sequence[Sequence[int]]) -> dict[int, Axis]:
    """The dynamic axes of a case's input. `later` holds the input's shape in each further call."""
    ranges = {axis: {"min": 1, "max": max(size, tensor.shape[int(axis)])} for axis, size in tensor.dynamic.items()}
    return {
        int(axis): Axis("s" + "_".join(str(shape[int(axis)]) for shape in (tensor.shape, *later)), sizes)
        for axis, sizes in (ranges | tensor.flexible).items()
    }
