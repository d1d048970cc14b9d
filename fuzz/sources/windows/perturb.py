"""A window with one thing off. Each way yields all the windows that it can make; eager then rejects some."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fuzz.case.dtypes import kind
from fuzz.case.model import Role, Step, Tensor, is_reference
from fuzz.case.profile import Profile
from fuzz.sources.windows.sizes import resized, sizes_in, with_sizes
from fuzz.sources.windows.window import Contents, Window

#: Their first two operands play like parts, and may broadcast.
_BINARY = frozenset("add sub mul div matmul bmm maximum minimum eq ne lt le gt ge __and__ __or__".split())
#: They take a size that is only known at run time.
_SHAPING = frozenset("view reshape expand new_zeros new_ones zeros ones full arange".split())
_SIZE, _NUMBER = "size", "number"  # names that no window has


def disturbed(window: Window, profile: Profile, source: random.Random) -> Window | None:
    """None if the way that was picked does not apply."""
    ways = [
        _order,
        _order,
        _rank,
        _rank,
        _size,
        _size,
        _dtype,
        _consumer,
        _constant,
        *[_flexible] * 2 * bool(profile.dynamic or profile.flexible),
    ]
    options = list(source.choice(ways)(window, profile))
    return source.choice(options) if options else None


def _order(window: Window, profile: Profile) -> Iterator[Window]:
    for place, step in enumerate(window.case.steps):
        if step.name == "cat":
            yield _with_step(window, place, replace(step, args=[step.args[0][::-1], *step.args[1:]]))
        elif step.name in _BINARY and len(step.args) > 1 and step.args[0] != step.args[1]:
            for each in [window] if is_reference(step.args[1]) else _scalar_as_constant(window, place, [0]):
                first, second, *rest = each.case.steps[place].args
                yield _with_step(each, place, replace(each.case.steps[place], args=[second, first, *rest]))


def _rank(window: Window, profile: Profile) -> Iterator[Window]:
    for place, step in enumerate(window.case.steps):
        if step.name.removesuffix("_") in _BINARY or step.name in _BINARY:
            yield from _scalar_as_constant(window, place, list(range(profile.max_rank + 1)))
            for name in step.operands:
                if (tensor := window.case.tensors.get(name)) and tensor.role == Role.CONSTANT:
                    shapes = [[1, *tensor.shape], [1, 1, *tensor.shape], [*tensor.shape, 1], tensor.shape[::-1]]
                    shapes += [tensor.shape[1:]] * (tensor.shape[:1] == [1])
                    yield from (_with_leaf(window, name, shape=it) for it in shapes if it != tensor.shape)


def _scalar_as_constant(window: Window, place: int, ranks: list[int]) -> Iterator[Window]:
    step = window.case.steps[place]
    if len(step.args) > 1 and isinstance(number := step.args[1], (int, float)):
        computed = any(kind(it.dtype) == "float" for it in window.case.tensors.values()) or isinstance(number, float)
        edited = Step(
            step.out, step.op.replace(".Scalar", ".Tensor"), [step.args[0], f"%{_NUMBER}", *step.args[2:]], step.kwargs
        )
        case = _with_step(window, place, edited).case
        for rank in ranks:
            tensor = Tensor(role=Role.CONSTANT, dtype="float32" if computed else "int64", shape=[1] * rank)
            contents = window.contents | {_NUMBER: Contents(among=(float(number) if computed else number,))}
            yield Window(replace(case, tensors=case.tensors | {_NUMBER: tensor}), contents)


def _size(window: Window, profile: Profile) -> Iterator[Window]:
    """A size becomes 1 or the same as another, everywhere; or an axis of one leaf starts or stops broadcasting."""
    sizes = sorted({size for tensor in window.case.tensors.values() for size in tensor.shape if size > 1})
    for size in sizes:
        for other in {1, sizes[0]} - {size}:
            yield replace(window, case=resized(window.case, {size: other}))
    for name in dict.fromkeys(
        [*window.case.inputs, *(it for step in window.case.steps if step.name in _BINARY for it in step.operands)]
    ):
        shape = window.case.tensors[name].shape if name in window.case.tensors else []
        for axis, size in enumerate(shape):
            yield _with_leaf(window, name, shape=[*shape[:axis], 2 if size == 1 else 1, *shape[axis + 1 :]])


def _dtype(window: Window, profile: Profile) -> Iterator[Window]:
    """Of one leaf, or of all that share a dtype."""
    tensors = window.case.tensors
    for dtype in dict.fromkeys(profile.dtypes):
        others = [name for name, tensor in tensors.items() if tensor.dtype != dtype and kind(dtype) in ("int", "float")]
        alike = dict.fromkeys(tuple(it for it in others if tensors[it].dtype == tensors[name].dtype) for name in others)
        for names in alike | dict.fromkeys((name,) for name in others):
            changed = window
            for name in names:
                changed = _with_leaf(changed, name, dtype=dtype)
                if kind(dtype) != kind(tensors[name].dtype):
                    changed = replace(changed, contents=changed.contents | {name: Contents(1, 3)})
            yield changed


def _consumer(window: Window, profile: Profile) -> Iterator[Window]:
    case = window.case
    for name in (name for step in case.steps for name in step.outs if name not in [*case.outputs, *case.constants]):
        yield replace(window, case=replace(case, outputs=[name, *case.outputs]))
        step = Step("other", "aten.mul.Tensor", [f"%{name}", 2])
        yield replace(window, case=replace(case, steps=[*case.steps, step], outputs=[*case.outputs, "other"]))


def _constant(window: Window, profile: Profile) -> Iterator[Window]:
    """Most rewrites want one operand to be known."""
    if len(window.case.inputs) > 1:
        yield from (_with_leaf(window, name, role=Role.CONSTANT) for name in window.case.inputs)


def _flexible(window: Window, profile: Profile) -> Iterator[Window]:
    """The inputs' axes of one size vary together, and steps that spelled that size read it, as a model's code does."""
    case = window.case
    for size in sorted({size for tensor in case.inputs.values() for size in tensor.shape if size > 1}):
        axes = {
            name: [axis for axis, it in enumerate(tensor.shape) if it == size] for name, tensor in case.inputs.items()
        }
        steps = [_reading(step, size) for step in case.steps]
        if steps != case.steps:
            name = next(name for name in axes if axes[name])
            steps.insert(0, Step(_SIZE, "aten.sym_size.int", [f"%{name}", axes[name][0]]))
        for second in (size + 1, size * 2):
            varied = {
                name: replace(case.tensors[name], dynamic=dict.fromkeys(map(str, axes[name]), second)) for name in axes
            }
            yield replace(window, case=replace(case, tensors=case.tensors | varied, steps=steps))


def _reading(step: Step, size: int) -> Step:
    if step.name not in _SHAPING or size not in sizes_in(step):
        return step
    return with_sizes(step, lambda each: f"%{_SIZE}" if each == size else each)


def _with_step(window: Window, place: int, step: Step) -> Window:
    steps = window.case.steps
    return replace(window, case=replace(window.case, steps=[*steps[:place], step, *steps[place + 1 :]]))


def _with_leaf(window: Window, name: str, **changes: Any) -> Window:
    tensors = window.case.tensors
    return replace(window, case=replace(window.case, tensors=tensors | {name: replace(tensors[name], **changes)}))
