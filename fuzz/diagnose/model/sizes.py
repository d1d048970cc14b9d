"""The inputs at which a user's converted model is called."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from fuzz.backends.interface import Axis, Pixels, Port
from fuzz.case.model import allows
from fuzz.eager.strides import laid_out_like

Shapes = tuple[tuple[int, ...], ...]  # one for each input

_LEVELS = 32  # grey levels; an example with fewer is not a real image on the model's own scale
_MASK_SIZE = 1e4  # floats this large are a mask, whose order matters


def first_shapes(ports: Sequence[Port], examples: Sequence[torch.Tensor]) -> Shapes:
    """The example's, if the converted model takes them; else its default."""
    given = tuple(tuple(example.shape) for example in examples)
    return given if all(map(_takes, ports, given)) else _at(ports, given, _default, 0)


class OtherShapes(NamedTuple):
    shapes: list[Shapes]  # smallest first
    too_large: list[Shapes]  # those that were left out
    is_unbounded: bool  # whether a range has no upper bound


def other_shapes(ports: Sequence[Port], first: Shapes, affordable: Callable[[Shapes], bool]) -> OtherShapes:
    """Each enumerated shape, and each range's default, bounds and some odd sizes between them."""
    listed = max((len(port.shapes) for port in ports), default=0)
    found = [_at(ports, first, _default, index) for index in range(listed)]
    too_large = [shapes for shapes in dict.fromkeys(found) if not affordable(shapes)]
    found = list(filter(affordable, found))
    ranges = {axis.name: axis for port in ports if not port.shapes for axis in port.axes.values()}
    if ranges:
        share = 1.0
        while not affordable(top := _at(ports, first, _towards_the_top(share), 0)) and share > 2**-40:
            share /= 2
        if share < 1 and any(axis.most is not None for axis in ranges.values()):
            too_large.append(_at(ports, first, _towards_the_top(1), 0))
        below, above = _odd(lambda axis, current: axis.least), _odd(_towards_the_top(min(share, 0.5)))
        order = list(ranges)

        def mixed(axis: Axis, current: int) -> int:
            return (above, below)[order.index(axis.name) % 2](axis, current)

        picks = (_default, lambda axis, current: axis.least, below, above, mixed)
        found += [*(_at(ports, first, pick, 0) for pick in picks), top]
    ordered = sorted(set(found) - {first}, key=lambda shapes: (_elements(shapes), shapes))
    return OtherShapes(ordered, too_large, any(axis.most is None for axis in ranges.values()))


def misfit(inputs: Sequence[torch.Tensor], first: Shapes, ports: Sequence[Port]) -> str:
    """Why the converted model, whose first call has these shapes, does not take the inputs. Empty if it does."""
    for index, (tensor, known) in enumerate(zip(inputs, first, strict=True)):
        shape, port = tuple(tensor.shape), ports[index] if index < len(ports) else Port()
        changed = {axis for axis, (new, old) in enumerate(zip(shape, known, strict=False)) if new != old}
        is_declared = list(shape) in map(list, port.shapes) or (changed <= port.axes.keys() and _takes(port, shape))
        if len(shape) != len(known) or (changed and not is_declared):
            return f"input {index} has the shape {text_of((shape,))}, which is not among its declared sizes"
    return ""


def as_given(inputs: Sequence[torch.Tensor], ports: Sequence[Port]) -> list[torch.Tensor]:
    """A user's further example as the converted model gets it. An image has whole pixels."""
    given = list(inputs)
    for index, port in enumerate(ports[: len(given)]):
        if port.pixels:
            given[index] = with_whole_pixels(given[index].detach(), port.pixels)
    return given


def with_whole_pixels(values: torch.Tensor, pixels: Pixels) -> torch.Tensor:
    """The module's input for the integer pixels nearest to these values."""
    bias = torch.tensor(pixels.bias, dtype=values.dtype).reshape(-1, 1, 1)
    return ((values - bias) / pixels.scale).nan_to_num().round().clamp(0, 255) * pixels.scale + bias


def inputs_at(
    shapes: Shapes, examples: Sequence[torch.Tensor], ports: Sequence[Port], number: int
) -> list[torch.Tensor]:
    """The example's values, repeated to fill the shapes. In further calls, plain floats are shuffled."""
    random, inputs = torch.Generator().manual_seed(number), []
    for index, (shape, example) in enumerate(zip(shapes, examples, strict=True)):
        values = example.detach()
        for axis, size in enumerate(shape):
            if size != values.shape[axis]:
                values = values.index_select(axis, torch.arange(size) % values.shape[axis])
        if number and values.is_floating_point() and len(values.unique()) > 2 and values.abs().max() < _MASK_SIZE:
            values = values.reshape(-1)[torch.randperm(values.numel(), generator=random)].reshape(shape)
        if index < len(ports) and (pixels := ports[index].pixels):
            values = _as_picture(values, pixels, random)
        inputs.append(laid_out_like(values, example).requires_grad_(example.requires_grad))
    return inputs


def _elements(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def text_of(shapes: Shapes) -> str:
    return " ".join(f"[{','.join(map(str, shape))}]" for shape in shapes)


def _takes(port: Port, shape: tuple[int, ...]) -> bool:
    ranged = not port.shapes or any(isinstance(axis.sizes, dict) for axis in port.axes.values())
    if ranged:
        return all(index < len(shape) and allows(axis.sizes, shape[index]) for index, axis in port.axes.items())
    return list(shape) in map(list, port.shapes) or len(shape) != len(port.shapes[0])


def _at(ports: Sequence[Port], base: Shapes, pick: Callable[[Axis, int], int], listed: int) -> Shapes:
    """`pick` chooses each dynamic size. Every input with enumerated shapes takes its shape number `listed`."""
    shapes = list(base)
    for index, port in enumerate(ports[: len(base)]):
        if port.shapes and len(port.shapes[0]) == len(base[index]):
            shapes[index] = tuple(port.shapes[listed % len(port.shapes)])
        elif not port.shapes:
            sizes = enumerate(base[index])
            shapes[index] = tuple(pick(port.axes[dim], size) if dim in port.axes else size for dim, size in sizes)
    return tuple(shapes)


def _default(axis: Axis, current: int) -> int:
    return max(axis.least, axis.default or current)


def _towards_the_top(share: float) -> Callable[[Axis, int], int]:
    return lambda axis, current: current + math.ceil(((axis.most or 2 * current + 1) - current) * share)


def _odd(end: Callable[[Axis, int], int]) -> Callable[[Axis, int], int]:
    """An odd size halfway to that end."""
    return lambda axis, current: min((current + end(axis, current)) // 2 | 1, axis.most or 2 * current + 1)


def _as_picture(values: torch.Tensor, pixels: Pixels, random: torch.Generator) -> torch.Tensor:
    """The module's input for the integer pixels nearest to the example, or for random ones if it is not an image."""
    bias = torch.tensor(pixels.bias, dtype=values.dtype).reshape(-1, 1, 1)
    whole = ((values - bias) / pixels.scale).round().clamp(0, 255)
    if len(whole.unique()) < _LEVELS:
        whole = torch.randint(256, values.shape, generator=random).to(values.dtype)
    return whole * pixels.scale + bias
