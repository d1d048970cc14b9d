"""Reads the program that a converted model holds: its protobuf and its weight file.

coremltools' own loader rebuilds every op, which infers types and folds values again. This one only decodes, so the
result is what was written. Its classes use pymil's attribute names, and the interpreter runs either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from coremltools.converters.mil.mil import get_new_symbol, types
from coremltools.proto import MIL_pb2

from .errors import InvalidProgram, NotCovered
from .registry import Array

# For each element type: pymil's type, and the method of the weight file's reader that returns it.
ELEMENT_TYPES = {
    MIL_pb2.BOOL: (types.bool, None),
    MIL_pb2.STRING: (types.str, None),
    MIL_pb2.FLOAT16: (types.fp16, "read_fp16_data"),
    MIL_pb2.FLOAT32: (types.fp32, "read_float_data"),
    MIL_pb2.FLOAT64: (types.fp64, None),
    MIL_pb2.INT8: (types.int8, "read_int8_data"),
    MIL_pb2.INT16: (types.int16, "read_int16_data"),
    MIL_pb2.INT32: (types.int32, "read_int32_data"),
    MIL_pb2.INT64: (types.int64, None),
    MIL_pb2.UINT8: (types.uint8, "read_uint8_data"),
    MIL_pb2.UINT16: (types.uint16, "read_uint16_data"),
    MIL_pb2.UINT32: (types.uint32, "read_uint32_data"),
}

# The protobuf writes a tuple of one as it writes a single value; these are the inputs that are always tuples.
VARIADIC_INPUTS = frozenset({"values", "loop_vars", "ref_tensors", "begins", "ends", "end_masks"})


@dataclass(eq=False, slots=True)
class Variable:
    """A declared tensor. `dtype` is a pymil type, an unknown size is a symbol, and only a constant has a `val`."""

    name: str
    dtype: Any
    shape: tuple[Any, ...]
    val: Array | str | None = None


@dataclass(eq=False, slots=True)
class Operation:
    op_type: str
    inputs: dict[str, Variable | tuple[Variable, ...]]
    outputs: list[Variable]
    blocks: Sequence["Block"] = ()


@dataclass(eq=False, slots=True)
class Block:
    inputs: list[Variable]
    operations: list[Operation]
    outputs: list[Variable]


@dataclass(eq=False, slots=True)
class Function:
    inputs: dict[str, Variable]
    operations: list[Operation]
    outputs: list[Variable]
    opset_version: int


@dataclass(eq=False, slots=True)
class Program:
    functions: dict[str, Function]


def load(model: Any) -> Program:
    """The program of an `MLModel`, as serialised. It holds its weights, so the package may then be deleted."""
    spec = model._spec  # `get_spec()` returns a deep copy of this
    if spec.WhichOneof("Type") != "mlProgram":
        raise NotCovered(f"the model is a {spec.WhichOneof('Type')}, not an ML program")
    decoder = _Decoder(model.weights_dir)
    return Program({name: decoder.function(function) for name, function in spec.mlProgram.functions.items()})


class _Decoder:
    def __init__(self, weights_folder: str | None) -> None:
        self.weights_folder = weights_folder
        self.readers: dict[str, Any] = {}

    def function(self, message: Any) -> Function:
        inputs = {declared.name: _variable(declared.name, declared.type) for declared in message.inputs}
        body = self._block(message.block_specializations[message.opset], inputs)
        # "CoreML5" is the opset of specification version 6, and so on.
        opset = int(message.opset.removeprefix("CoreML")) + 1
        return Function(inputs, body.operations, body.outputs, opset)

    def _block(self, message: Any, outer: dict[str, Variable]) -> Block:
        inputs = [_variable(declared.name, declared.type) for declared in message.inputs]
        scope = outer | {variable.name: variable for variable in inputs}
        operations: list[Operation] = []
        for encoded in message.operations:
            operation = self._operation(encoded, scope, operations)
            operations.append(operation)
            scope.update((variable.name, variable) for variable in operation.outputs)
        return Block(inputs, operations, [_look_up(name, scope) for name in message.outputs])

    def _operation(self, message: Any, scope: dict[str, Variable], earlier: list[Operation]) -> Operation:
        outputs = [_variable(declared.name, declared.type) for declared in message.outputs]
        if message.type == "const":
            outputs[0].val = self._value(message.attributes["val"])
            return Operation("const", {}, outputs)
        inputs: dict[str, Variable | tuple[Variable, ...]] = {}
        for name, argument in message.inputs.items():
            bound = tuple(self._binding(binding, scope, earlier) for binding in argument.arguments)
            inputs[name] = bound[0] if len(bound) == 1 and name not in VARIADIC_INPUTS else bound
        return Operation(message.type, inputs, outputs, [self._block(block, scope) for block in message.blocks])

    def _binding(self, message: Any, scope: dict[str, Variable], earlier: list[Operation]) -> Variable:
        """The variable that an argument names. A literal argument becomes a `const` before its op."""
        if message.WhichOneof("binding") == "name":
            return _look_up(message.name, scope)
        literal = _variable("literal", message.value.type)
        literal.val = self._value(message.value)
        earlier.append(Operation("const", {}, [literal]))
        return literal

    def _value(self, message: Any) -> Array | str:
        declared = _variable("constant", message.type)
        if declared.dtype is types.str:
            if declared.shape:
                raise NotCovered("a tensor of strings")
            return str(message.immediateValue.tensor.strings.values[0])
        dtype = types.nptype_from_builtin(declared.dtype)
        if message.WhichOneof("value") == "blobFileValue":
            flat = self._blob(message.blobFileValue, message.type.tensorType.dataType).view(dtype)
        else:
            flat = _immediate(message.immediateValue.tensor, dtype)
        try:
            return flat.reshape(declared.shape)
        except (TypeError, ValueError):
            raise InvalidProgram(f"a constant of shape {declared.shape} holds {flat.size} elements") from None

    def _blob(self, message: Any, element_type: int) -> Array:
        # Imported here because a build from source has no native library, and can still evaluate pymil programs.
        from coremltools.libmilstoragepython import _BlobStorageReader

        method = ELEMENT_TYPES[element_type][1]
        if method is None or self.weights_folder is None:
            raise NotCovered("a constant that the weight file's reader cannot return")
        if message.fileName not in self.readers:
            path = Path(self.weights_folder, Path(message.fileName).name)
            self.readers[message.fileName] = _BlobStorageReader(str(path))
        return np.array(getattr(self.readers[message.fileName], method)(message.offset), dtype=_stored_as(method))


def _stored_as(method: str) -> str:
    """The dtype of a reader's result, which older releases return as a list. It gives fp16 as its bits."""
    name = method.removeprefix("read_").removesuffix("_data")
    return {"fp16": "uint16", "float": "float32"}.get(name, name)


def _immediate(tensor: Any, dtype: Any) -> Array:
    field = tensor.WhichOneof("value")
    if field is None:
        return np.empty(0, dtype)
    values = getattr(tensor, field).values
    return np.frombuffer(values, dtype) if field == "bytes" else np.array(values[:], dtype)


def _look_up(name: str, scope: dict[str, Variable]) -> Variable:
    if name not in scope:
        raise InvalidProgram(f"{name} is used before it is defined")
    return scope[name]


def _variable(name: str, value_type: Any) -> Variable:
    if not value_type.HasField("tensorType"):
        raise NotCovered(f"values of {value_type.WhichOneof('type')}")
    tensor = value_type.tensorType
    if tensor.dataType not in ELEMENT_TYPES:
        raise NotCovered(f"tensors of {MIL_pb2.DataType.Name(tensor.dataType)}")
    shape = tuple(size.constant.size if size.HasField("constant") else _unknown_size() for size in tensor.dimensions)
    return Variable(name, ELEMENT_TYPES[tensor.dataType][0], shape)


@cache
def _unknown_size() -> Any:
    """One symbol for every unknown size: the protobuf does not relate them, and pymil keeps each symbol for ever."""
    return get_new_symbol()
