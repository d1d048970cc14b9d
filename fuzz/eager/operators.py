"""Finds the torch operator that a step names, and reads the step's arguments by that operator's schema."""

import functools
import importlib
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.case.dtypes import SPECIAL_FLOATS
from fuzz.case.model import (
    COND,
    PROFILER_OPS,
    QUANTISED_OPS,
    SCALAR_OPS,
    WHILE_LOOP,
    CaseError,
    Step,
    is_complex_scalar,
)
from fuzz.eager.recurrent import CHECKS, RECURRENT

#: Operators with effects beyond their operands: on files, raw storage or the state of the process.
_FORBIDDEN = frozenset(
    {"from_file", "save", "set_", "set", "set_data", "backward", "_backward", "record_stream", "_reshape_alias"}
)
_UNCHECKED = re.compile(r"_unsafe_(index|masked)|_sparse|_nested")  # these ops do not check their indices
_AXIS = re.compile(r"(start_|end_)?dim(s|ension|\d)?|axis\d?|source|destination")
_CONSTANT_TYPES = (torch.dtype, torch.layout, torch.memory_format)
#: For each namespace of quantised ops, the module that registers them when it is imported.
QUANTISED_MODULES = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization.quant_primitives",
}
SIZE_OP = "aten.sym_size.int"
#: The modules that hold torch's Python bindings of its ops, which take the arguments of the ops' schemas.
_BINDINGS = ("_VF", "_C._nn", "_C._fft", "_C._linalg", "_C._special")
#: The parameters that a step gives to each op of control flow, with their types. Its bodies are the others.
_CONTROL_FLOW = {
    COND: {"pred": "Tensor", "operands": "List[Tensor]"},
    WHILE_LOOP: {"carried_inputs": "List[Tensor]", "additional_inputs": "List[Tensor]"},
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as the schema writes it: "Tensor", "Optional[int]", "List[int]", "number" for a Scalar
    keyword_only: bool
    required: bool
    default: Any


@dataclass(frozen=True)
class Operator:
    call: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    check: Callable[..., None] | None = None  # validates arguments that the operator does not


def find_operator(op: str) -> Operator:
    """A user's custom op is looked up each time, since loading their file again replaces it."""
    return _remembered(op) if op.startswith("aten.") or op in SCALAR_OPS else _looked_up(op)


@functools.cache
def _remembered(op: str) -> Operator:
    return _looked_up(op)


def _looked_up(op: str) -> Operator:
    namespace, name, *overload = op.split(".")
    if op in SCALAR_OPS:
        operands = ("a",) if name == "neg" else ("a", "b")
        return Operator(
            _on_scalars(name), tuple(Parameter(operand, "number", False, True, None) for operand in operands)
        )
    if op in _CONTROL_FLOW:
        given = (Parameter(key, type_name, False, True, None) for key, type_name in _CONTROL_FLOW[op].items())
        return Operator(getattr(torch.ops.higher_order, name), tuple(given))
    if op in QUANTISED_OPS:
        try:
            importlib.import_module(QUANTISED_MODULES[namespace])
        except ImportError as error:
            raise CaseError(f'"{op}" needs {QUANTISED_MODULES[namespace]}: {error}') from None
    packet = getattr(getattr(torch.ops, namespace), name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        raise CaseError(f'torch {torch.__version__.split("+")[0]} has no operator "{namespace}.{name}"')
    if overload[0] not in packet.overloads():
        raise CaseError(f'"{op}" does not exist{_overload_hint(name, packet)}')
    found = getattr(packet, overload[0])
    schema = found._schema
    if op not in PROFILER_OPS and not _uses_tensors(found) and (others := _overload_hint(name, packet)):
        raise CaseError(f'"{op}" takes no tensors{others}')
    if op not in PROFILER_OPS and (name in _FORBIDDEN or _UNCHECKED.match(name) or not _uses_tensors(found)):
        raise CaseError(f'"{op}" is not allowed: a case names tensor operators only, and none that touches files')
    if any(argument.is_out for argument in schema.arguments):
        raise CaseError(f'"{op}" is not allowed: use the overload that returns its result')
    parameters = (
        Parameter(arg.name, str(arg.real_type), arg.kwarg_only, not arg.has_default_value(), arg.default_value)
        for arg in schema.arguments
    )
    recurrent = name in RECURRENT and overload[0] in CHECKS
    check = functools.partial(CHECKS[overload[0]], gates=RECURRENT[name]) if recurrent else None
    return Operator(found, tuple(parameters), check)


def _uses_tensors(overload: Any) -> bool:
    return any("Tensor" in str(arg.type) for arg in [*overload._schema.arguments, *overload._schema.returns])


def _overload_hint(name: str, packet: Any) -> str:
    """Lists the overloads that a case may use, for the end of an error message."""
    overloads = {key: getattr(packet, key) for key in packet.overloads()}
    usable = [
        key
        for key, overload in overloads.items()
        if _uses_tensors(overload) and not any(arg.is_out for arg in overload._schema.arguments)
    ]
    return f" (overloads of {name}: {', '.join(usable)})" if usable else ""


def python_binding(name: str) -> str | None:
    """Where torch has the function for the op of this name, such as `_C._nn.im2col`."""
    return next((f"{module}.{name}" for module in _BINDINGS if hasattr(operator.attrgetter(module)(torch), name)), None)


def named_arguments(step: Step) -> dict[str, Any]:
    """The arguments that the step gives, as written, under their names in the schema."""
    parameters = find_operator(step.op).parameters
    return {parameter.name: value for parameter, value in zip(parameters, step.args, strict=False)} | step.kwargs


def optional_arguments(step: Step) -> dict[str, Any]:
    """The `named_arguments` that could be omitted or None, and that differ from their default."""
    given = named_arguments(step)
    return {
        param.name: given[param.name]
        for param in find_operator(step.op).parameters
        if param.name in given and given[param.name] is not None and not _is_default(given[param.name], param)
        if not param.required or param.type.startswith("Optional")
    }


def _is_default(value: Any, parameter: Parameter) -> bool:
    default = parameter.default
    if isinstance(value, list) and isinstance(default, list) and len(set(default)) == 1:
        return bool(value) and all(item == default[0] for item in value)  # torch repeats a one-element list
    return not parameter.required and bool(value == default)


def with_arguments(step: Step, arguments: Mapping[str, Any]) -> Step:
    """The step with exactly these named arguments, given by position as far as the schema allows."""
    rest, args = dict(arguments), []
    for parameter in find_operator(step.op).parameters:
        if parameter.keyword_only or parameter.name not in rest:
            break
        args.append(rest.pop(parameter.name))
    return replace(step, args=args, kwargs=rest)


def is_axis(parameter: str) -> bool:
    """Whether a parameter of this name selects axes."""
    return _AXIS.fullmatch(parameter) is not None


def bind(step: Step, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The step's arguments as torch takes them."""
    parameters = find_operator(step.op).parameters
    if len(step.args) > len(parameters):
        raise CaseError(f"{step.op} takes at most {len(parameters)} arguments, not {len(step.args)}")
    args = [_read(value, param.type, values) for param, value in zip(parameters, step.args, strict=False)]
    if not step.kwargs:
        return args, {}
    types = {param.name: param.type for param in parameters}
    for key in step.kwargs:
        if key not in types:
            raise CaseError(f'{step.op} has no argument "{key}" (it has: {", ".join(types)})')
    return args, {key: _read(value, types[key], values) for key, value in step.kwargs.items()}


def _read(argument: Any, expected: str, values: Mapping[str, Any]) -> Any:
    if isinstance(argument, list):
        return [_read(item, expected, values) for item in argument]
    if not isinstance(argument, str):
        return argument
    if argument.startswith("%"):
        return values[argument[1:]]
    if expected in ("str", "Optional[str]"):
        return argument
    if argument in SPECIAL_FLOATS:
        return float(argument)
    if is_complex_scalar(argument):
        return complex(argument)
    if argument == "cpu":
        return torch.device("cpu")
    constant = vars(torch).get(argument.removeprefix("torch.")) if argument.startswith("torch.") else None
    if not isinstance(constant, _CONSTANT_TYPES):
        raise CaseError(f'"{argument}" is no value ("%name"), dtype ("torch.int64"), "cpu", "inf", "-inf" or "nan"')
    return constant


def _on_scalars(name: str) -> Callable[..., Any]:
    function = getattr(operator, name)

    def call(*operands: Any) -> Any:
        if any(isinstance(operand, list) for operand in operands):
            raise TypeError("it takes numbers, not lists")
        return function(*operands)

    return call
