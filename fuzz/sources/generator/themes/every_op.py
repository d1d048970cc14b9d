"""What any op of the table can be given: a dynamic axis, an argument computed from a size, and constant operands.

No op is named here. Its recipe draws the call, its schema tells which arguments are sizes, and eager decides what is
valid.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fuzz.case.profile import Profile
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.multi_call import MultiCallBuilder
from fuzz.sources.generator.record import Arguments, Op
from fuzz.sources.generator.size_arguments import size_parameters, takes_a_size, with_sizes
from fuzz.sources.generator.spare import spare_argument
from fuzz.sources.generator.table import OPS, fourier

_TRIES = 20  # with one op, so that an op which eager often rejects is as common as any other
_LEAVES = (0, 0, 0, 1, 1, 2)  # which of an op's leaves gets the dynamic axis
_SIZES_PER_SCALAR = 4  # models pass a size as an int far more often than as a scalar
_LARGEST_OFFSET = 100  # a larger number stands for "to the end", or for "none"


def with_a_dynamic_axis(b: MultiCallBuilder) -> None:
    """Any axis of any operand. Weights that depend on it, as they do on channels, become inputs."""
    op = b.pick(_ops(b.profile))

    def add() -> None:
        with b.dynamic_axis_in(b.pick(_LEAVES)):
            op.add_to(b)
        if not any(b.dynamic_axes(leaf) for leaf in b.leaves):
            raise Rejected

    _persist(b, add)


def with_a_computed_argument(b: MultiCallBuilder) -> None:
    """The size is that of one of the op's own axes, or of another input."""
    op = b.pick(_ops(b.profile, _weight_for_arguments))

    def recipe(_: Builder) -> Arguments:
        with b.dynamic_axis_in(0) if b.chance(0.7) else contextlib.nullcontext():
            args, kwargs = op.recipe(b)
        if b.chance(0.25):
            kwargs = spare_argument(b, op.name, len(args)) | kwargs
        numbers: list[int] = []
        with_sizes(op.name, args, kwargs, numbers.append)
        if not numbers:
            raise Rejected
        if any(map(b.is_dynamic, numbers)) and b.chance(0.7):
            return args, kwargs  # the builder reads these from their axes
        chosen, places = b.shuffled(range(len(numbers)))[: b.one_of(1, 1, 1, 2)], itertools.count()
        size = _read_a_size(b)
        return with_sizes(
            op.name, args, kwargs, lambda number: _computed(b, size, number) if next(places) in chosen else number
        )

    _persist(b, lambda: replace(op, recipe=recipe).add_to(b))


def with_constant_operands(b: Builder) -> None:
    """Each operand is a constant or an input with an even chance, whatever it usually is."""
    op = b.pick(_ops(b.profile))
    with b.any_roles():
        _persist(b, lambda: op.add_to(b))


@functools.cache
def _ops(profile: Profile, weight: Callable[[str], int] = lambda name: 1) -> Sequence[Op]:
    """The ops of the profile's focus, or else all that its other themes use."""
    possible = [
        op for name, op in OPS.items() if profile.ops is None or name in profile.ops for _ in range(weight(name))
    ]
    usual = [op for op in possible if op.weight or (profile.complex and op.recipe.__module__ == fourier.__name__)]
    if not (ops := [op for op in possible if op.name in profile.focus] or usual):
        raise Rejected
    return ops


def _weight_for_arguments(op: str) -> int:
    return _SIZES_PER_SCALAR if takes_a_size(op) else bool(size_parameters(op))


def _persist(b: Builder, add: Callable[[], object]) -> None:
    for _ in range(_TRIES):
        with b.attempt(), b.all_or_nothing():
            add()
            return
    raise Rejected


def _read_a_size(b: MultiCallBuilder) -> Value:
    holders = [leaf for leaf in b.leaves if b.dynamic_axes(leaf)]
    x = b.pick(holders) if holders else b.tensor([*b.shape(0, 1), b.dynamic_size()], b.dtype("f"), 0)
    return b.add("sym_size.int", x, b.maybe_negative(b.pick(b.dynamic_axes(x)), x.rank, 0.3))


def _computed(b: MultiCallBuilder, size: Value, number: int) -> Any:
    """A number that varies with `size`, to pass instead of `number`. Usually the two are equal in the first call."""
    if abs(number) > _LARGEST_OFFSET:
        return size
    if name := b.one_of("", "", "floordiv", "floordiv", "mod", "mul"):
        size = b.add(f"operator.{name}", size, 2 if name == "mul" else b.between(2, 4))
    offset = number - b.in_each_call(size)[0]
    if offset and b.chance(0.7, simplest=False):
        size = b.add("operator.add" if offset > 0 else "operator.sub", size, abs(offset))
    # Eager does not check every argument: a stride or a count of 0 may crash it, or give a result without meaning.
    seen = b.in_each_call(size)
    if len(set(seen)) == 1 or (number >= 0 and min(seen) < min(number, 1)):
        raise Rejected
    return size
