"""A case as short readable code."""

from typing import Any

from fuzz.case.bodies import BODY_ROLES
from fuzz.case.dtypes import DTYPES, SPECIAL_FLOATS
from fuzz.case.model import Array, Case, Role, Sizes, is_complex_scalar, is_reference
from fuzz.case.strides import is_channels_last

_SHOWN_VALUES = 24
_ROLE_MARKS: dict[str, list[str]] = {Role.INPUT: [], Role.CONSTANT: ["const"], Role.STATE: ["state"]}


def type_text(array: Array) -> str:
    """`f32[1,2]`."""
    short = DTYPES[array.dtype].short if array.dtype in DTYPES else array.dtype
    return f"{short}[{','.join(map(str, array.shape))}]"


def program_text(case: Case) -> str:
    """One line a step, with its bodies below it.

    A tensor's type is shown at its first use; outputs are named unless they are the last step's.
    """
    introduced: set[str] = set()

    def value(name: str) -> str:
        tensor = case.tensors.get(name)
        if tensor is None or name in introduced:
            return name
        introduced.add(name)
        marks = ["param"] if tensor.parameter else _ROLE_MARKS[tensor.role]
        if tensor.requires_grad:
            marks = [*marks, "grad"]
        return f"{name}: {' '.join([*marks, type_text(tensor)])}"

    def argument(item: Any) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(argument, item))}]"
        if is_reference(item):
            return value(item[1:])
        if isinstance(item, str) and (item in SPECIAL_FLOATS or item.removeprefix("torch.") in DTYPES):
            return item.removeprefix("torch.")
        return item if is_complex_scalar(item) else repr(item)

    lines = []
    for step in case.steps:
        arguments = [*map(argument, step.args), *(f"{key}={argument(item)}" for key, item in step.kwargs.items())]
        target = f"{', '.join(step.outs)} = " if step.outs else ""
        lines.append(f"{target}{step.name}({', '.join(arguments)})")
        for role, body in zip(BODY_ROLES.get(step.op, ()), step.bodies, strict=False):
            lines.append(f"    {role}({', '.join(body.inputs)}):")
            lines += [f"        {line}" for line in program_text(Case({}, body.steps, body.outputs)).splitlines()]
    if not case.steps or case.outputs != case.steps[-1].outs:
        lines.append(f"return {', '.join(map(value, case.outputs))}")
    for name, tensor in case.tensors.items():
        if tensor.name:
            lines.append(f"# {name} is named {tensor.name!r} in its module")
        if tensor.strides is not None:
            lines.append(f"# {name} has {_strides_text(tensor)}")
        lines += [f"# axis {axis} of {name} may be {sizes_text(sizes)}" for axis, sizes in tensor.flexible.items()]
    for number, call in enumerate(case.calls, 2):
        given = ", ".join(f"{name}: {_call_input_text(array)}" for name, array in call.items())
        lines.append(f"# call {number}: {given or 'the same inputs'}")
    return "\n".join(lines)


def case_text(case: Case) -> str:
    """The program, and then the first values of each tensor."""
    values = (f"# {name} = {array_text(tensor)}" for name, tensor in case.tensors.items())
    return "\n".join([program_text(case), *values])


def _call_input_text(array: Array) -> str:
    return type_text(array) if array.strides is None else f"{type_text(array)} with {_strides_text(array)}"


def _strides_text(array: Array) -> str:
    return f"the strides {array.strides}{' (channels-last)' if is_channels_last(array.shape, array.strides) else ''}"


def sizes_text(sizes: Sizes) -> str:
    if isinstance(sizes, list):
        return " or ".join(map(str, sizes))
    return f"{sizes['min']} to {sizes['max']}" if "max" in sizes else f"{sizes['min']} or more"


def array_text(array: Array) -> str:
    """`f32[2] 0.5, 1`: the type, and the first values if there are any."""
    if not array.data:
        return type_text(array)
    shown = [f"{value:.7g}" if isinstance(value, float) else str(value) for value in array.data[:_SHOWN_VALUES]]
    if len(array.data) > _SHOWN_VALUES:
        shown.append("...")
    return f"{type_text(array)} {', '.join(shown)}"
