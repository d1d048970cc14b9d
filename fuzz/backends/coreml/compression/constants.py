"""The weights of a loaded program, and which weight of another conversion each one stands for."""

import re
from collections.abc import Iterator

import numpy as np

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.mil.precision import widened
from fuzz.backends.coreml.mil.program import Function, Operation, Variable
from fuzz.backends.coreml.mil.registry import Array
from fuzz.backends.coreml.mil.schedule import all_operations, is_constexpr, operands

# What the passes add to a constant's name: optimize/coreml/_quantization_passes.py, and the fp16 pass.
_COMPRESSED = re.compile(r"(_fake)?_(quantized|palettized(_pcs)?|sparsified)")
_CAST = re.compile(r"_(to|cast)_fp16")


class Constants:
    """A weight is a constant, compressed or not, that an ordinary op reads or the program returns."""

    def __init__(self, program: mil.MilProgram) -> None:
        self.main = program.functions["main"]
        self.makers: dict[Variable, Operation] = {}
        self.readers: list[Operation] = []
        for operation in all_operations(self.main):
            if operation.op_type == "const" or is_constexpr(operation):
                self.makers.update(dict.fromkeys(operation.outputs, operation))
            else:
                self.readers.append(operation)
        read = [*(operand for operation in self.readers for operand in operands(operation)), *self.main.outputs]
        self.weights = [variable for variable in dict.fromkeys(read) if variable in self.makers]

    def is_coded(self, variable: Variable) -> bool:
        return is_constexpr(self.makers[variable])

    def operand(self, operation: Operation, *names: str) -> Variable | None:
        """The first of these inputs that the op has. Versions of an op name the same input differently."""
        found = (operation.inputs.get(name) for name in names)
        return next((candidate for candidate in found if isinstance(candidate, Variable)), None)

    def chain(self, variable: Variable) -> list[Operation]:
        """The ops that compute the variable, in order."""
        maker = self.makers[variable]
        earlier = [operation for operand in operands(maker) for operation in self.chain(operand)]
        return list(dict.fromkeys([*earlier, maker]))

    def value(self, variable: Variable) -> Array:
        """The decoded value, with fp16 as float32."""
        if self.is_coded(variable):
            alone = Function({}, self.chain(variable), [variable], self.main.opset_version)
            (value,) = mil.evaluate(mil.MilProgram({"main": alone}), {})
        else:
            value = np.asarray(variable.val)
        return widened(value) if value.dtype == np.float16 else value


def counterparts(plain: Constants, compressed: Constants) -> dict[Variable, Variable]:
    """For each weight of `compressed` that has one, the weight of `plain` in the same role.

    Values play no part, since a wrong weight must still find its match. Nor is there any guess: compression can keep a
    pass from folding something into a weight, and that weight then has no match.
    """
    found: dict[Variable, Variable] = {}
    for ours, theirs in _candidates(plain, compressed):
        if ours in compressed.makers and theirs in plain.makers and ours.shape == theirs.shape:
            found.setdefault(ours, theirs)
    return found


def was_compressed(variable: Variable, original: Variable) -> bool:
    """Whether its name shows a compression that the original's does not."""
    return len(_COMPRESSED.findall(variable.name)) > len(_COMPRESSED.findall(original.name))


def _candidates(plain: Constants, compressed: Constants) -> Iterator[tuple[Variable, Variable]]:
    """Pairs, the surest first: read by ops of one name, named alike, then at the same position in equal graphs."""
    named = {(op.op_type, op.outputs[0].name): op for op in plain.readers if op.outputs}
    for reader in compressed.readers:
        if reader.outputs and (other := named.get((reader.op_type, reader.outputs[0].name))):
            yield from _same_inputs(reader, other)
    # A constant that a pass made is numbered, and the same number can be another constant in another conversion.
    stems = {_stem(weight): weight for weight in plain.weights if not weight.name.startswith("const_")}
    yield from ((weight, stems[_stem(weight)]) for weight in compressed.weights if _stem(weight) in stems)
    ours, theirs = ([op for op in side.readers if op.op_type != "cast"] for side in (compressed, plain))
    if [op.op_type for op in ours] == [op.op_type for op in theirs]:
        for reader, other in zip(ours, theirs, strict=True):
            yield from _same_inputs(reader, other)


def _same_inputs(reader: Operation, other: Operation) -> Iterator[tuple[Variable, Variable]]:
    for name, ours in reader.inputs.items():
        theirs = other.inputs.get(name)
        if isinstance(ours, Variable) and isinstance(theirs, Variable):
            yield ours, theirs
        elif isinstance(ours, tuple) and isinstance(theirs, tuple) and len(ours) == len(theirs):
            yield from zip(ours, theirs, strict=True)


def _stem(variable: Variable) -> str:
    return _CAST.sub("", _COMPRESSED.sub("", variable.name))
