"""Changes one thing in a window. Each perturbation yields all its variants, some of which eager will reject."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fuzz.case.dtypes import kind
from fuzz.case.model import Role, Step, Tensor, is_reference
from fuzz.case.profile import Profile
from fuzz.sources.windows.sizes import resized, sizes_in, with_sizes
from fuzz.sources.windows.window import Contents, Window

#: Binary ops whose first two operands can be swapped, and may broadcast.
_BINARY = frozenset("add sub mul div matmul bmm maximum minimum eq ne lt le gt ge __and__ __or__".split())
#: Ops that accept a dynamic size.
_SHAPING = frozenset("view reshape expand new_zeros new_ones zeros ones full arange".split())
_SIZE, _NUMBER = "size", "number"  # names that no window has


def perturbed(window: Window, profile: Profile, rng: random.Random) -> Window | None:
    """A randomly perturbed window, or None if the chosen perturbation does not apply."""
    ways = [_swap_operands, _swap_operands, _change_rank, _change_rank, _change_size, _change_size]
    ways += [_change_dtype, _add_consumer, _make_constant]
    if profile.dynamic or profile.flexible:
        ways += [_make_dynamic, _make_dynamic]
    options = list(rng.choice(ways)(window, profile))
    return rng.choice(options) if options else None


def _swap_operands(window: Window, profile: Profile) -> Iterator[Window]:
    for index, step in enumerate(window.case.steps):
        if step.name == "cat":
            yield _with_step(window, index, replace(step, args=[step.args[0][::-1], *step.args[1:]]))
        elif step.name in _BINARY and len(step.args) > 1 and step.args[0] != step.args[1]:
            for variant in [window] if is_reference(step.args[1]) else _scalar_as_constant(window, index, [0]):
                first, second, *rest = variant.case.steps[index].args
                yield _with_step(variant, index, replace(variant.case.steps[index], args=[second, first, *rest]))


def _change_rank(window: Window, profile: Profile) -> Iterator[Window]:
    for index, step in enumerate(window.case.steps):
        if step.name.removesuffix("_") in _BINARY or step.name in _BINARY:
            yield from _scalar_as_constant(window, index, list(range(profile.max_rank + 1)))
            for name in step.operands:
                if (tensor := window.case.tensors.get(name)) and tensor.role == Role.CONSTANT:
                    shapes = [[1, *tensor.shape], [1, 1, *tensor.shape], [*tensor.shape, 1], tensor.shape[::-1]]
                    if tensor.shape[:1] == [1]:
                        shapes.append(tensor.shape[1:])
                    yield from (_with_leaf(window, name, shape=shape) for shape in shapes if shape != tensor.shape)


def _scalar_as_constant(window: Window, index: int, ranks: list[int]) -> Iterator[Window]:
    step = window.case.steps[index]
    if len(step.args) > 1 and isinstance(number := step.args[1], (int, float)):
        is_float = any(kind(tensor.dtype) == "float" for tensor in window.case.tensors.values()) or isinstance(
            number, float
        )
        edited = Step(
            step.out, step.op.replace(".Scalar", ".Tensor"), [step.args[0], f"%{_NUMBER}", *step.args[2:]], step.kwargs
        )
        case = _with_step(window, index, edited).case
        for rank in ranks:
            tensor = Tensor(role=Role.CONSTANT, dtype="float32" if is_float else "int64", shape=[1] * rank)
            contents = window.contents | {_NUMBER: Contents(among=(float(number) if is_float else number,))}
            yield Window(replace(case, tensors=case.tensors | {_NUMBER: tensor}), contents)


def _change_size(window: Window, profile: Profile) -> Iterator[Window]:
    """Changes a size everywhere to 1 or to another size, or makes one leaf's axis start or stop broadcasting."""
    sizes = sorted({size for tensor in window.case.tensors.values() for size in tensor.shape if size > 1})
    for size in sizes:
        for other in {1, sizes[0]} - {size}:
            yield replace(window, case=resized(window.case, {size: other}))
    broadcast = [name for step in window.case.steps if step.name in _BINARY for name in step.operands]
    for name in dict.fromkeys([*window.case.inputs, *broadcast]):
        shape = window.case.tensors[name].shape if name in window.case.tensors else []
        for axis, size in enumerate(shape):
            yield _with_leaf(window, name, shape=[*shape[:axis], 2 if size == 1 else 1, *shape[axis + 1 :]])


def _change_dtype(window: Window, profile: Profile) -> Iterator[Window]:
    """Changes the dtype of one leaf, or of all leaves that share a dtype."""
    tensors = window.case.tensors
    for dtype in dict.fromkeys(profile.dtypes):
        others = [name for name, tensor in tensors.items() if tensor.dtype != dtype and kind(dtype) in ("int", "float")]
        alike = dict.fromkeys(
            tuple(other for other in others if tensors[other].dtype == tensors[name].dtype) for name in others
        )
        for names in alike | dict.fromkeys((name,) for name in others):
            changed = window
            for name in names:
                changed = _with_leaf(changed, name, dtype=dtype)
                if kind(dtype) != kind(tensors[name].dtype):
                    changed = replace(changed, contents=changed.contents | {name: Contents(1, 3)})
            yield changed


def _add_consumer(window: Window, profile: Profile) -> Iterator[Window]:
    case = window.case
    for name in (name for step in case.steps for name in step.outs if name not in [*case.outputs, *case.constants]):
        yield replace(window, case=replace(case, outputs=[name, *case.outputs]))
        step = Step("other", "aten.mul.Tensor", [f"%{name}", 2])
        yield replace(window, case=replace(case, steps=[*case.steps, step], outputs=[*case.outputs, "other"]))


def _make_constant(window: Window, profile: Profile) -> Iterator[Window]:
    """Makes one input a constant, since most graph passes need a constant operand."""
    if len(window.case.inputs) > 1:
        yield from (_with_leaf(window, name, role=Role.CONSTANT) for name in window.case.inputs)


def _make_dynamic(window: Window, profile: Profile) -> Iterator[Window]:
    """Makes the input axes of one size dynamic. Steps that had that size as a number now read it from a tensor."""
    case = window.case
    for size in sorted({size for tensor in case.inputs.values() for size in tensor.shape if size > 1}):
        axes = {
            name: [axis for axis, length in enumerate(tensor.shape) if length == size]
            for name, tensor in case.inputs.items()
        }
        steps = [_reading_size(step, size) for step in case.steps]
        if steps != case.steps:
            name = next(name for name in axes if axes[name])
            steps.insert(0, Step(_SIZE, "aten.sym_size.int", [f"%{name}", axes[name][0]]))
        for second in (size + 1, size * 2):
            varied = {
                name: replace(case.tensors[name], dynamic=dict.fromkeys(map(str, axes[name]), second)) for name in axes
            }
            yield replace(window, case=replace(case, tensors=case.tensors | varied, steps=steps))


def _reading_size(step: Step, size: int) -> Step:
    if step.name not in _SHAPING or size not in sizes_in(step):
        return step
    return with_sizes(step, lambda value: f"%{_SIZE}" if value == size else value)


def _with_step(window: Window, index: int, step: Step) -> Window:
    steps = window.case.steps
    return replace(window, case=replace(window.case, steps=[*steps[:index], step, *steps[index + 1 :]]))


def _with_leaf(window: Window, name: str, **changes: Any) -> Window:
    tensors = window.case.tensors
    return replace(window, case=replace(window.case, tensors=tensors | {name: replace(tensors[name], **changes)}))
