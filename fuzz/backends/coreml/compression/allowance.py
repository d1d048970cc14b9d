"""How far each element of a decoded weight may be from its original, by the ops that decode it."""

from enum import StrEnum

import numpy as np
from coremltools.converters.mil.mil import types

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.mil.ops.compression import along_axis, blocked
from fuzz.backends.coreml.mil.program import Operation, Variable
from fuzz.backends.coreml.mil.registry import Array
from fuzz.backends.coreml.mil.storage import unpacked

from .constants import Constants
from .palettes import palette_allowance


class Scheme(StrEnum):
    NONE = "uncompressed"
    HALF = "fp16"
    PRUNED = "pruned"
    PALETTISED = "palettised"
    QUANTISED = "quantised"


_SCHEMES = {
    "constexpr_cast": Scheme.HALF,
    "constexpr_sparse_to_dense": Scheme.PRUNED,
    "constexpr_lut_to_dense": Scheme.PALETTISED,
    "constexpr_lut_to_sparse": Scheme.PALETTISED,
    "constexpr_affine_dequantize": Scheme.QUANTISED,
    "constexpr_blockwise_shift_scale": Scheme.QUANTISED,
    "constexpr_sparse_blockwise_shift_scale": Scheme.QUANTISED,
}
_DATA = ("data", "quantized_data", "nonzero_data")

# A table of integers has had its entries cut towards zero, and was fitted to values that were themselves rounded:
# the entry chosen and the nearest may each be a level out, and the value half a level.
_LEVELS_OF_SLACK = 3


def schemes_of(constants: Constants, variable: Variable) -> list[Scheme]:
    """The schemes that a weight uses. A scale on floats, such as a palette's per channel, is not quantisation."""
    used = set()
    for operation in constants.chain(variable):
        data = constants.operand(operation, *_DATA)
        scheme = _SCHEMES.get(operation.op_type)
        if scheme != Scheme.QUANTISED or (data and types.is_int(data.dtype)):
            used.add(scheme)
    return [scheme for scheme in Scheme if scheme in used] or [Scheme.NONE]


class Allowance:
    """Walks back through the ops that decode one weight. `target` is the dense original, in each op's units."""

    def __init__(self, constants: Constants, precision: np.finfo) -> None:
        self._constants = constants
        self._precision = precision
        self.kept: Array | None = None  # where pruning left a value

    def of(self, variable: Variable, target: Array) -> Array:
        operation = self._constants.makers[variable]
        if operation.op_type == "const":
            return np.zeros(target.shape, np.float32)
        match _SCHEMES.get(operation.op_type):
            case Scheme.HALF:
                return np.abs(target) * np.finfo(np.float16).eps + np.finfo(np.float16).smallest_subnormal
            case Scheme.PRUNED:
                return self._pruned(operation, target)
            case Scheme.PALETTISED:
                return self._palettised(operation, target)
            case Scheme.QUANTISED:
                return self._quantised(operation, target)
        raise mil.NotCovered(f"{operation.op_type}: this scheme is not known")

    def _operand(self, operation: Operation, *names: str) -> Variable:
        variable = self._constants.operand(operation, *names)
        if variable is None:
            raise mil.InvalidProgram(f"{operation.op_type} has no {names[0]}")
        return variable

    def _value(self, operation: Operation, *names: str) -> Array:
        return self._constants.value(self._operand(operation, *names))

    def _pruned(self, operation: Operation, target: Array) -> Array:
        mask = self._value(operation, "mask")
        self.kept = (unpacked(mask, 1, target.size) if "shape" in operation.inputs else mask).reshape(target.shape) != 0
        return np.where(self.kept, self.of(self._operand(operation, "nonzero_data"), target), np.abs(target))

    def _palettised(self, operation: Operation, target: Array) -> Array:
        table = self._operand(operation, "lut")
        lut, maker = self._constants.value(table), self._constants.makers[table]
        if "shape" in operation.inputs:
            lut = lut.reshape(*[1] * target.ndim, -1, 1)
        level = float(types.is_int(table.dtype))
        if Scheme.QUANTISED in schemes_of(self._constants, table):
            level = float(np.abs(self._value(maker, "scale")).max())
        axis = int(self._value(operation, "vector_axis")) % target.ndim if lut.shape[-1] > 1 else 0
        # A pruned weight's table may have been fitted with the zeros, and a per-channel scale splits one table up.
        split = "scale" in maker.inputs and self._value(maker, "scale").size > 1
        whole = self.kept is None and not split
        return palette_allowance(target, lut, axis, self._precision, _LEVELS_OF_SLACK * level, whole)

    def _quantised(self, operation: Operation, target: Array) -> Array:
        data = self._operand(operation, *_DATA)
        scale = self._per_block(operation, target, "scale")
        values, step = blocked(target, scale.shape), blocked(np.abs(scale), scale.shape)
        if self._constants.is_coded(data) or not types.is_int(data.dtype):
            offset = self._per_block(operation, target, "offset", "zero_point")
            levels = np.divide(values, blocked(scale, scale.shape), out=np.zeros_like(values), where=step != 0)
            inner = self.of(data, (levels + blocked(offset, offset.shape)).reshape(target.shape))
            allowed = (blocked(inner, scale.shape) + types.is_int(data.dtype) / 2) * step
        else:
            allowed = self._half_step(data, target.shape, values, step)
        return (allowed + 2 * self._precision.eps * np.abs(values)).reshape(target.shape)

    def _half_step(self, data: Variable, shape: tuple[int, ...], values: Array, step: Array) -> Array:
        """Half a quantisation step. The step is capped at the symmetric scale, the widest that a block can need."""
        count = 2 ** data.dtype.get_bitwidth()
        largest = np.abs(values).max(tuple(range(1, values.ndim, 2)), keepdims=True)
        step = np.minimum(step, 2 * largest / (count - 2))
        rounding = step * self._precision.eps + self._precision.smallest_subnormal
        # The rounding of the scale and the offset moves the ends of the range, so it adds up where a value is clipped.
        levels = self._constants.value(data)
        clipped = (levels == levels.min()) | (levels == levels.max()) if levels.size else levels != 0
        if self.kept is not None and clipped.shape != shape:
            clipped, sparse = np.zeros(shape, bool), clipped
            clipped[self.kept] = sparse
        return step / 2 + rounding + clipped.reshape(values.shape) * (2 * count * rounding)

    def _per_block(self, operation: Operation, target: Array, *names: str) -> Array:
        """A scale or an offset, at the rank of the weight. A missing offset is zero."""
        if self._constants.operand(operation, *names) is None:
            return np.zeros([1] * target.ndim, np.float32)
        value = self._value(operation, *names).astype(np.float32)
        if "axis" in operation.inputs:
            return along_axis(names[0], value, target, self._value(operation, "axis"))
        return value
