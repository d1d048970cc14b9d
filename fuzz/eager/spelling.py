"""Prints a case as idiomatic PyTorch source.

A step can be spelled in several ways, such as `x + y`, `x.add(y)` or `torch.add(x, y)`. Each is tried, and the first
that reaches the step's own operator is printed. Names come from the case, whose reader has validated them. Every other
string is written with `repr`.
"""

import contextlib
import json
import keyword
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from fuzz.case.bodies import BODY_ROLES, body_operands, counted_to, plainly_named
from fuzz.case.model import Case, Role, Step, Tensor, is_reference
from fuzz.case.names import module_names
from fuzz.case.strides import is_channels_last, span
from fuzz.eager.arrays import leaf, to_torch
from fuzz.eager.operators import QUANTISED_MODULES, SIZE_OP, bind, python_binding
from fuzz.eager.run import leaves, run_step
from fuzz.eager.source import run_source
from fuzz.eager.spelling_control_flow import body_function, call_for_export, scripted_function
from fuzz.eager.spying import spying

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "truediv": "/", "floordiv": "//", "mod": "%", "remainder": "%",
    "pow": "**", "matmul": "@", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
    "__and__": "&", "__or__": "|", "__xor__": "^",
}  # fmt: skip
_FUNCTIONAL = {
    "upsample_nearest": "nearest",
    "upsample_linear": "linear",
    "upsample_bilinear": "bilinear",
    "upsample_bicubic": "bicubic",
}
#: Names that printed programs use for their own variables and modules.
_TAKEN = frozenset(
    "torch F ct np sys ttnn pytest self float model inputs expected actual device program found test".split()
)
_LONGEST_LITERAL = 64  # elements; a longer tensor is written as its repeating pattern if it has one


def variable(name: str) -> str:
    return f"{name}_value" if keyword.iskeyword(name) or name in _TAKEN or name.startswith("_") else name


def buffer_name(name: str) -> str:
    return f"{variable(name)}_value" if hasattr(torch.nn.Module(), name) else variable(name)


def tensor_source(tensor: Tensor) -> str:
    values = to_torch(tensor)
    if tensor.strides and 0 in tensor.strides and tensor.size:
        return _expanded_source(tensor, values)
    options = "" if tensor.dtype == "float32" else f", dtype=torch.{tensor.dtype}"
    flat = [_literal(value) for value in ((not values.is_complex() and tensor.data) or values.reshape(-1).tolist())]
    if tensor.dtype.startswith(("float", "bfloat")):
        flat = [f"{number}.0" if number.lstrip("-").isdigit() else number for number in flat]
    period = next((n for n in range(1, 9) if flat[n:] == flat[:-n]), 0) if len(flat) > _LONGEST_LITERAL else 0
    if not flat:
        text = f"torch.empty({tensor.shape}{options})"
    elif period:
        repeated = f"torch.tensor([{', '.join(flat[:period])}]{options}).repeat({math.ceil(len(flat) / period)})"
        text = f"{repeated}[:{len(flat)}].reshape({tensor.shape})"
    else:
        text = f"torch.tensor({_nested(flat, tensor.shape)}{options})"
    if is_channels_last(tensor.shape, tensor.strides):
        text += f".clone(memory_format=torch.channels_last{'_3d' if len(tensor.shape) == 5 else ''})"
    elif tensor.strides is not None:
        text = f"torch.empty_strided({tensor.shape}, {tensor.strides}{options}).copy_({text})"
    return f"{text}.requires_grad_()" if tensor.requires_grad else text


def _expanded_source(tensor: Tensor, values: torch.Tensor) -> str:
    """torch cannot copy into a tensor with a stride of 0, so this writes out its memory."""
    memory = values.as_strided([span(tensor.shape, values.stride())], [1])
    text = f"{tensor_source(leaf(memory, tensor.role))}.as_strided({tensor.shape}, {tensor.strides})"
    return f"{text}.requires_grad_()" if tensor.requires_grad else text


def _nested(flat: list[str], shape: list[int]) -> str:
    if not shape:
        return flat[0]
    size = len(flat) // shape[0]
    return f"[{', '.join(_nested(flat[start : start + size], shape[1:]) for start in range(0, len(flat), size))}]"


def _literal(value: Any) -> str:
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    special = isinstance(value, str) or (isinstance(value, float) and not math.isfinite(value))
    return f'float("{float(value)}")' if special else repr(value)


def step_lines(case: Case, names: Mapping[str, str] | None = None, scripted: bool = False) -> list[str]:
    """One statement for each step. `names` overrides how some leaves are written, for example as `self.a`."""
    return list(_statements(case.steps, dict(leaves(case)), names or {}, scripted, ""))


def lines_for_steps(steps: Sequence[Step], values: Mapping[str, Any], names: Mapping[str, str]) -> list[str]:
    """Like `step_lines`, for steps that read these `values`."""
    return list(_statements(steps, dict(values), names, False, ""))


def functions_source(case: Case, scripted: bool = False) -> str:
    """The functions that the `step_lines` of control flow call. `scripted` is for a trace, and else for export."""
    if not case.has_control_flow:
        return ""
    functions = _functions(case.steps, dict(leaves(case)), scripted, "", case.constants)
    return "".join(f"{function}\n\n\n" for function in functions)


def function_stem(step: Step, within: str = "") -> str:
    """How the names of a step's functions start. No `variable` is written so."""
    return f"{within}_{step.name}_{step.outs[0]}"


def _statements(
    steps: Sequence[Step], values: dict[str, Any], names: Mapping[str, str], scripted: bool, within: str
) -> Iterator[str]:
    for step in steps:
        own = {name: variable(name) for name in step.operands}
        if step.bodies:
            stem, operands = function_stem(step, within), [names.get(name, own[name]) for name in step.operands]
            text = f"{stem}({', '.join(operands)})" if scripted else call_for_export(step, stem, operands)
        else:
            spellings = list(_spellings(step, own, values))
            right = (text for text in spellings if _is_equivalent(text, step, values))
            if scripted and within:
                text = _in_torchscript(step, right, list(own.values()))
            else:
                text = list(_spellings(step, own | dict(names), values))[spellings.index(next(right))]
        run_step(step, values)
        targets = ", ".join(map(variable, step.outs))
        if isinstance(step.out, list) and len(step.out) == 1 and not step.bodies:
            targets += ","
        yield f"{targets} = {text}" if targets else text


def _in_torchscript(step: Step, spellings: Iterable[str], operands: Sequence[str]) -> str:
    """The first that compiles. The last resort is `torch.ops`, where TorchScript picks the overload itself."""
    for text in spellings:
        source = f"@torch.jit.script\ndef step({', '.join(operands)}):\n    return {text}\n"
        with contextlib.suppress(RuntimeError, torch.jit.frontend.FrontendError):
            run_source(source, "step.py", {"torch": torch, "F": torch.nn.functional, "__name__": "step"})
            return text
    return text.replace(step.op, step.op.rpartition(".")[0])


def _functions(
    steps: Sequence[Step], values: dict[str, Any], scripted: bool, within: str, constants: Collection[str] = ()
) -> Iterator[str]:
    """Each comes after those that it calls, as `torch.jit.script` needs."""
    for step in steps:
        for index, body in enumerate(map(plainly_named, step.bodies)):
            given = dict(zip(body.inputs, (values[name] for name in body_operands(step)), strict=True))
            stem = function_stem(step, within)
            name = f"{stem}_{BODY_ROLES[step.op][index]}"
            yield from _functions(body.steps, dict(given), scripted, name)
            lines = list(_statements(body.steps, given, {}, scripted, name))
            yield body_function(step, index, stem, body.inputs, lines, body.outputs)
        if step.bodies and scripted:
            limit, counter = counted_to(step), step.operands[0]
            starts_at_zero = counter in constants and not values[counter].any()
            yield scripted_function(step, function_stem(step, within), limit if starts_at_zero else None)
        run_step(step, values)


def _spellings(step: Step, names: Mapping[str, str], values: Mapping[str, Any]) -> Iterator[str]:
    """Candidate expressions for the step, the most idiomatic first."""
    bound, bound_keywords = bind(step, values)
    args = [_argument(arg, value, names) for arg, value in zip(step.args, bound, strict=True)]
    keywords = [f"{key}={_argument(step.kwargs[key], value, names)}" for key, value in bound_keywords.items()]
    name, everything = step.name, ", ".join(args + keywords)
    if step.is_quantised:
        yield f"torch.ops.{step.op}({everything})"
        return
    if len(args) == 2 and not keywords:
        if name in _INFIX:
            yield f"{f'({args[0]})' if args[0].startswith('-') else args[0]} {_INFIX[name]} {args[1]}"
        if name == "rsub":
            yield f"{args[1]} - {args[0]}"
    if name == "neg":
        yield f"-{args[0]}"
    if step.op == SIZE_OP:
        yield f"{args[0]}.size({args[1]})"
    if name == "slice" and len(args) > 3 and not keywords:
        start = args[2] if bound[2] or is_reference(step.args[2]) else ""  # a size may be 0 in this call alone
        end = "" if bound[3] is None or bound[3] >= 2**62 else args[3]
        window = ":".join([start, end, *args[4:]])
        yield f"{args[0]}[{':, ' * (bound[1] % bound[0].dim())}{window}]"
    if name == "index" and len(args) == 2:
        yield f"{args[0]}[{args[1][1:-1].replace('None', ':')}]"
    mode = _FUNCTIONAL.get(name[:-2])
    if mode and step.op.endswith(".vec") and not keywords and len(args) > 2:
        yield f"F.interpolate({args[0]}, {args[1]}, {args[-1]}, {mode!r}{''.join(f', {arg}' for arg in args[2:-1])})"
    if step.args and is_reference(step.args[0]):
        yield f"{args[0]}.{name}({', '.join(args[1:] + keywords)})"
    yield f"F.{name}({everything})"
    yield f"torch.{name.replace('linalg_', 'linalg.')}({everything})"
    if not all(isinstance(values[operand], torch.Tensor) for operand in step.operands):
        # A trace follows a size into these functions, where `torch.ops` would bake it in.
        yield f"torch.{name.replace('fft_', 'fft.')}({everything})"
        if binding := python_binding(name):
            yield f"torch.{binding}({everything})"
    yield f"torch.ops.{step.op}({everything})"


def _argument(written: Any, value: Any, names: Mapping[str, str]) -> str:
    if isinstance(written, list):
        return f"[{', '.join(_argument(arg, item, names) for arg, item in zip(written, value, strict=True))}]"
    if is_reference(written):
        return names[written[1:]]
    if isinstance(value, (str, torch.device)):
        return repr(str(value))
    return str(value) if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)) else _literal(value)


def _is_equivalent(text: str, step: Step, values: Mapping[str, Any]) -> bool:
    """Whether evaluating `text` reaches the step's operator and gives the step's results."""
    if text.startswith("torch.ops.") or step.op == SIZE_OP or step.op.startswith("operator."):
        return True
    reached: list[tuple[str, int]] = []

    def note(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # To a converter, a wrapper's default of 1.0 differs from the schema's 1, so float arguments are counted too.
        reached.append((str(op), sum(isinstance(arg, float) for arg in (*args, *kwargs.values()))))
        return op(*args, **kwargs)

    def copies() -> dict[str, Any]:
        operands = {name: values[name] for name in step.operands}
        return {
            name: value.detach().clone() if isinstance(value, torch.Tensor) else value
            for name, value in operands.items()
        }

    scope, wanted = {variable(name): value for name, value in copies().items()}, copies()
    try:
        torch.default_generator.manual_seed(0)
        with spying(note):
            result = eval(text, {"torch": torch, "F": torch.nn.functional}, scope)
        torch.default_generator.manual_seed(0)
        with spying(note):
            run_step(step, wanted)
        results = list(result) if isinstance(result, (list, tuple)) else [result]
        if "empty" not in step.name:
            torch.testing.assert_close(results, [wanted[name] for name in step.outs], equal_nan=True)
    except Exception:
        return False
    if step.name == "slice" and not all(isinstance(values[name], torch.Tensor) for name in step.operands):
        return True  # eager skips a slice that takes everything, but tracing keeps one that reads a size
    return len(reached) == 2 and reached[0] == reached[1]


def module_source(case: Case, scripted: bool = False) -> str:
    """Source that defines the class `Model` and the tuple `inputs`, after the `functions_source`."""
    constants = {name: tensor for name, tensor in case.tensors.items() if tensor.role != Role.INPUT}
    paths = module_names(case, {name: buffer_name(name) for name in constants})
    names = {name: _attribute(path.split(".")) for name, path in paths.items()}
    lines = [f"{functions_source(case, scripted)}class Model(torch.nn.Module):"]
    if constants:
        lines += ["    def __init__(self):", "        super().__init__()"]
        lines += [f"        {line}" for line in _registrations(constants, paths)]
        lines.append("")
    lines.append(f"    def forward({', '.join(['self', *map(variable, case.inputs)])}):")
    lines += [f"        {line}" for line in step_lines(case, names, scripted)]
    outputs = [names.get(name, variable(name)) for name in case.outputs]
    returned = f"{outputs[0]}," if len(outputs) == 1 else ", ".join(outputs)
    lines += [f"        return ({returned})", "", ""]
    lines += ["inputs = (", *(f"    {tensor_source(tensor)}," for tensor in case.inputs.values()), ")"]
    return "\n".join(lines)


def _registrations(tensors: Mapping[str, Tensor], paths: Mapping[str, str]) -> Iterator[str]:
    """The statements that give a module its parameters and buffers, and the submodules that their names imply."""
    made: list[list[str]] = []
    for name, tensor in tensors.items():
        *owner, attribute = paths[name].split(".")
        for depth, submodule in enumerate(owner):
            if owner[: depth + 1] not in made:
                made.append(owner[: depth + 1])
                yield f"{_attribute(owner[:depth])}.add_module({_quoted(submodule)}, torch.nn.Module())"
        if tensor.parameter:
            value = f"torch.nn.Parameter({tensor_source(tensor)}, requires_grad={tensor.requires_grad})"
            yield f"{_attribute(owner)}.register_parameter({_quoted(attribute)}, {value})"
        else:
            yield f"{_attribute(owner)}.register_buffer({_quoted(attribute)}, {tensor_source(tensor)})"


def _attribute(parts: list[str]) -> str:
    """The expression for a module's dotted name."""
    text = "self"
    for part in parts:
        is_plain = part.isascii() and part.isidentifier() and not keyword.iskeyword(part) and not part.startswith("__")
        text = f"{text}.{part}" if is_plain else f"getattr({text}, {_quoted(part)})"
    return text


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def torch_imports(source: str) -> str:
    lines = ["import torch"]
    for namespace, module in QUANTISED_MODULES.items():
        if f"torch.ops.{namespace}." in source:
            lines.append(f"import {module}  # registers the quantised ops")
    if " F." in source:
        lines.append("import torch.nn.functional as F")
    return "".join(f"{line}\n" for line in lines)
