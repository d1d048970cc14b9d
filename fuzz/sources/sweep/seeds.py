"""Valid calls of an op, drawn from its recipe with fixed seeds. Every cell is a variation of one of them."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch.utils._pytree import tree_map

from fuzz.case.model import Step, is_reference
from fuzz.case.profile import Profile
from fuzz.eager.arrays import encode_number
from fuzz.eager.operators import named_arguments
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.choices import Seeded
from fuzz.sources.generator.spare import spare_argument
from fuzz.sources.generator.table import OPS
from fuzz.sources.sweep.call import REJECTIONS, Call

#: Shapes for the main operand: each rank, axes of size 1, and an empty axis in each place. Equal sizes would hide
#: a wrong axis.
_SHAPES: tuple[list[int], ...] = (
    *([2, 3], [5], [2, 3, 4], [2, 4, 3, 5], [2, 2, 3, 4, 3], [2, 1, 2, 3, 1, 2], [1], [1, 1, 1, 1], [3, 1, 2]),
    *([], [], [0], [0, 3], [2, 0], [0, 2, 3], [2, 0, 3], [0, 2, 3, 4], [2, 0, 3, 4], [0, 2, 2, 3, 2]),
)
_DRAWS_PER_SHAPE, _FREE_DRAWS, _WIDE_DRAWS, _PROBES = 3, 48, 24, 16
#: An axis of a wide call. It is prime, so that a vectorised kernel has a tail, and that rows of a cycle differ.
SIDE = 11
_MOSTLY = 0.6  # a rank that this share of a recipe's calls have is the op's usual one, as with a batch axis
_WEIGHT = 0.8  # an operand that its recipe makes a constant this often is a layer's weight


@dataclass(frozen=True)
class Seeds:
    small: list[Call]  # the plainest first
    wide: Call  # its operands have room for every pair of `SIDE` values, if the op allows that


class _Drawing(Builder):
    """Weights are constants, and every other operand is an input."""

    def literal(self, data: Any, dtype: str, constant: float = 1) -> Value:
        return super().literal(data, dtype, float(constant >= _WEIGHT))


@functools.lru_cache(maxsize=4)
def seeds_of(op: str, sizes: tuple[int, ...], max_elements: int) -> Seeds | None:
    """Their operands are float32, or else int32, or else bool. None if the recipe gives no valid call."""
    for dtype in ("float32", "int32", "bool"):
        profile = Profile(dtypes=(dtype,), sizes=sizes, max_elements=max_elements, max_rank=7)
        if next(_draws(op, profile, "free", [None] * _PROBES), None):
            break
    shaped = _draws(op, replace(profile, spare=0.2), "shaped", _SHAPES * _DRAWS_PER_SHAPE)
    free = list(_draws(op, replace(profile, spare=0.4, empty=0.2), "free", [None] * _FREE_DRAWS))
    usual = {rank for rank, count in Counter(map(_rank, free)).items() if count > _MOSTLY * len(free)}
    small = sorted([*shaped, *free], key=lambda call: _oddity(call, usual))
    if not small:
        return None
    wide = _draws(op, replace(profile, sizes=(SIDE,), max_elements=2 * SIDE**2 + 2), "wide", [None] * _WIDE_DRAWS)
    return Seeds(small, max([*small, *wide], key=lambda call: _room(call, usual)))


def _draws(op: str, profile: Profile, salt: str, shapes: Iterable[list[int] | None]) -> Iterator[Call]:
    for number, shape in enumerate(shapes):
        b = _Drawing(Seeded(f"{op} {salt} {number}"), profile)
        try:
            if shape is not None:
                b.empty = 0 in shape
                b.pinned = b.tensor(shape, profile.dtypes[0], 0)
            args, kwargs = OPS[op].recipe(b)
        except (Rejected, *REJECTIONS):
            continue
        if b.chance(profile.spare):
            kwargs = spare_argument(b, op, len(args)) | kwargs
        step = Step([], op, tree_map(_encoded, list(args)), tree_map(_encoded, kwargs))
        varied = frozenset(name for name, tensor in b.tensors.items() if tensor.dtype == profile.dtypes[0])
        call = Call(op, named_arguments(step), b.tensors, tuple(b.steps), varied)
        if not call.operands:  # the recipe chose its operands' dtype itself
            call = replace(call, varied=frozenset(call.tensors))
        if call.evaluated:
            yield call


def _encoded(item: Any) -> Any:
    return f"%{item.name}" if isinstance(item, Value) else encode_number(item)


def _stand_ins(call: Call) -> int:
    """How many tensor arguments are a Python number, or repeat another operand."""
    given = [call.arguments.get(parameter.name) for parameter in call.parameters if parameter.type == "Tensor"]
    return len(given) - len(set(filter(is_reference, given)))


def _identities(call: Call) -> int:
    """How many scalars are 0 or 1, with which an op may ignore or just copy its data."""
    return sum(call.arguments.get(name) in (0, 1) for name in call.scalar_parameters)


def _rank(call: Call) -> int:
    return len(call.main.shape) if call.main else 0


def _oddity(call: Call, usual_ranks: set[int]) -> tuple[int, ...]:
    assert call.evaluated
    arrays, main = list(call.evaluated.types.values()), call.main or call.evaluated.results[0]
    return (
        any(not array.size for array in arrays),
        main.size == 1,
        _rank(call) not in usual_ranks,
        _stand_ins(call) + _identities(call),
        len(call.operands) < 2,
        len(call.arguments),
        sum(tensor.size == 1 for tensor in call.tensors.values()),
        1 in main.shape,
        abs(len(main.shape) - 2),
        sum(array.size for array in arrays),
    )


def _room(call: Call, usual_ranks: set[int]) -> tuple[int, ...]:
    assert call.evaluated
    sizes = [min(tensor.size, SIDE**2) for tensor in call.operands.values()] or [0]
    return (
        all(array.size for array in call.evaluated.types.values()),
        _rank(call) in usual_ranks,
        -_stand_ins(call) - _identities(call),
        sum(sizes[:2]),
        min(sizes),
        min(call.evaluated.results[0].size, SIDE),
        -sum(len(tensor.shape) for tensor in call.tensors.values()),
        -len(call.arguments),
    )
