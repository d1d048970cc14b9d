"""Reads the program that a converted model holds: its protobuf and its weight file.

coremltools' own loader rebuilds every op, which infers types and folds values again. This one only decodes, so the
result is what was written.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from coremltools.converters.mil.mil import get_new_symbol, types
from coremltools.proto import MIL_pb2

from .errors import InvalidProgram, NotCovered
from .precision import numpy_dtype
from .program import Block, Function, MilProgram, Operation, Variable
from .registry import Array
from .storage import WeightFiles, unpacked

_SUB_BYTE = ("int4", "uint1", "uint2", "uint3", "uint4", "uint6")  # from coremltools 8
_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", *_SUB_BYTE)
ELEMENT_TYPES = {
    MIL_pb2.BOOL: types.bool,
    MIL_pb2.STRING: types.str,
    MIL_pb2.FLOAT16: types.fp16,
    MIL_pb2.FLOAT32: types.fp32,
    MIL_pb2.FLOAT64: types.fp64,
} | {getattr(MIL_pb2, name.upper()): getattr(types, name) for name in _INTEGERS if hasattr(types, name)}
_PACKED = frozenset(getattr(types, name) for name in _SUB_BYTE if hasattr(types, name))

# The protobuf writes a tuple of one as it writes a single value; these are the inputs that are always tuples.
VARIADIC_INPUTS = frozenset({"values", "loop_vars", "ref_tensors", "begins", "ends", "end_masks", "elem_shape"})


def load(model: Any) -> MilProgram:
    """The program of an `MLModel`, as serialised. It keeps its weights, so the package may then be deleted.

    Of several functions, `main` is the one that the model would run. A classifier's label and dictionary are one
    output: the probabilities that they are made from.
    """
    spec = model._spec  # `get_spec()` returns a deep copy of this
    if spec.WhichOneof("Type") != "mlProgram":
        raise NotCovered(f"the model is a {spec.WhichOneof('Type')}, not an ML program")
    name = getattr(model, "function_name", None) or getattr(spec.description, "defaultFunctionName", "") or "main"
    if name not in spec.mlProgram.functions:
        raise InvalidProgram(f"the model has no function {name}")
    return MilProgram({"main": _Decoder(WeightFiles(model.weights_dir)).function(spec.mlProgram.functions[name])})


class _Decoder:
    def __init__(self, weights: WeightFiles) -> None:
        self.weights = weights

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
        outputs = list(message.outputs)
        for encoded in message.operations:
            if encoded.type == "classify":
                source = encoded.inputs["probabilities"].arguments[0].name
                label, dictionary = (declared.name for declared in encoded.outputs)
                outputs = [source if name == dictionary else name for name in outputs if name not in (label, source)]
                continue
            operation = self._operation(encoded, scope, operations)
            operations.append(operation)
            scope.update((variable.name, variable) for variable in operation.outputs)
        return Block(inputs, operations, [_look_up(name, scope) for name in outputs])

    def _operation(self, message: Any, scope: dict[str, Variable], earlier: list[Operation]) -> Operation:
        outputs = [_variable(declared.name, declared.type) for declared in message.outputs]
        if message.type == "const":
            outputs[0].stored = self._value(message.attributes["val"])
            return Operation("const", {}, outputs)

        def literal(value: Any) -> Variable:
            """A literal argument becomes a `const` before its op, under the op's name."""
            variable = _variable(outputs[0].name if outputs else message.type, value.type)
            variable.stored = self._value(value)
            earlier.append(Operation("const", {}, [variable]))
            return variable

        inputs: dict[str, Variable | tuple[Variable, ...]] = {}
        for name, argument in message.inputs.items():
            bound = tuple(
                _look_up(binding.name, scope) if binding.WhichOneof("binding") == "name" else literal(binding.value)
                for binding in argument.arguments
            )
            inputs[name] = bound[0] if len(bound) == 1 and name not in VARIADIC_INPUTS else bound
        if message.type.startswith("constexpr_"):  # before iOS18, their arguments are written as attributes
            inputs.update((name, literal(value)) for name, value in message.attributes.items() if name != "name")
        return Operation(message.type, inputs, outputs, [self._block(block, scope) for block in message.blocks])

    def _value(self, message: Any) -> Any:
        declared = _variable("constant", message.type)
        if not message.type.HasField("tensorType"):
            raise NotCovered("a constant that is not a tensor")
        if declared.dtype is types.str:
            if declared.shape:
                raise NotCovered("a tensor of strings")
            return str(message.immediateValue.tensor.strings.values[0])
        dtype = numpy_dtype(declared.dtype)
        if message.WhichOneof("value") == "blobFileValue":
            flat = self.weights.blob(message.blobFileValue.fileName, message.blobFileValue.offset)
        else:
            flat = _immediate(message.immediateValue.tensor, dtype)
        if declared.dtype in _PACKED:
            bits, count = declared.dtype.get_bitwidth(), math.prod(declared.shape)
            return lambda: unpacked(flat, bits, count, signed=dtype.kind == "i").reshape(declared.shape)
        try:
            return flat.view(dtype).reshape(declared.shape)
        except (TypeError, ValueError):
            raise InvalidProgram(f"a {dtype} constant of shape {declared.shape} holds {flat.nbytes} bytes") from None


def _immediate(tensor: Any, dtype: Any) -> Array:
    field = tensor.WhichOneof("value")
    if field is None:
        return np.empty(0, dtype)
    values = getattr(tensor, field).values
    return np.frombuffer(values, np.uint8) if field == "bytes" else np.array(values[:], dtype)


def _look_up(name: str, scope: dict[str, Variable]) -> Variable:
    if name not in scope:
        raise InvalidProgram(f"{name} is used before it is defined")
    return scope[name]


def _variable(name: str, value_type: Any) -> Variable:
    kind = value_type.WhichOneof("type")
    if kind == "listType":
        return _variable(name, value_type.listType.type)
    if kind == "stateType":
        held = _variable(name, value_type.stateType.wrappedType)
        return Variable(name, held.dtype, held.shape, state=True)
    if kind != "tensorType":
        raise NotCovered(f"values of {kind}")
    tensor = value_type.tensorType
    if tensor.dataType not in ELEMENT_TYPES:
        raise NotCovered(f"tensors of {MIL_pb2.DataType.Name(tensor.dataType)}")
    shape = tuple(size.constant.size if size.HasField("constant") else _unknown_size() for size in tensor.dimensions)
    return Variable(name, ELEMENT_TYPES[tensor.dataType], shape)


@cache
def _unknown_size() -> Any:
    """One symbol for every unknown size: the protobuf does not relate them, and pymil keeps each symbol for ever."""
    return get_new_symbol()
