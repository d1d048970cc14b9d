"""Varies how a call's operands are held: which are constants, and how they lie in memory."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from fuzz.case.model import Role
from fuzz.case.strides import Layout, channels_last, expanded, is_contiguous, sliced, transposed
from fuzz.sources.sweep.call import Call


def with_constants(call: Call, names: Collection[str]) -> Call:
    """These leaves are constants, and the others are inputs."""
    roles = {name: Role.CONSTANT if name in names else Role.INPUT for name in call.tensors}
    return call.with_leaves({name: replace(call.tensors[name], role=role.value) for name, role in roles.items()})


def constant_operands(call: Call) -> Iterator[Call]:
    """None of them, all but the first, only the first, and all."""
    names = list(call.tensors)
    for chosen in ([], names[1:], names[:1], names):
        yield with_constants(call, chosen)


def _strides(layout: Layout, shape: list[int]) -> list[int] | None:
    match layout:
        case Layout.CHANNELS_LAST | Layout.CHANNELS_LAST_3D:
            return channels_last(shape) if len(shape) == (4 if layout is Layout.CHANNELS_LAST else 5) else None
        case Layout.TRANSPOSED:
            return transposed(shape, -2, -1) if len(shape) > 1 else None
        case Layout.SLICED:
            return sliced(shape, -1) if shape else None
        case Layout.EXPANDED:
            return expanded(shape, 0) if shape else None


def laid_out(call: Call, layout: Layout, names: Collection[str], takes_input: bool) -> Call | None:
    """With these operands in the layout, or None if that moves no element.

    Unless the backend `takes_input` in this layout, the main operand stays as it is, and the others become constants.
    """
    changed = {}
    for name, tensor in list(call.operands.items())[0 if takes_input else 1 :]:
        strides = _strides(layout, tensor.shape)
        if name not in names or name in call.structural or is_contiguous(tensor.shape, strides):
            continue
        data = tensor.data or []
        if layout is Layout.EXPANDED:
            data = data[: tensor.size // tensor.shape[0]] * tensor.shape[0]
        role = tensor.role if takes_input else Role.CONSTANT.value
        changed[name] = replace(tensor, strides=strides, data=data, role=role)
    return call.with_leaves(changed) if changed else None
