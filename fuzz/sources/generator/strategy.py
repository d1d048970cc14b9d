"""The strategy for whole cases, which campaigns and `fuzz.cases` share."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.choices import Chooser, grouped
from fuzz.sources.generator.finish import finished
from fuzz.sources.generator.held import CHANNELS_LAST
from fuzz.sources.generator.multi_call import MultiCallBuilder
from fuzz.sources.generator.patterns import PATTERNS, add_idiom
from fuzz.sources.generator.record import Op, apply
from fuzz.sources.generator.table import OPS
from fuzz.sources.generator.themes.complex_numbers import through_complex_numbers
from fuzz.sources.generator.themes.control_flow import branches_and_loops
from fuzz.sources.generator.themes.dynamic_shapes import dynamic_input, feed_a_size, through_a_layer
from fuzz.sources.generator.themes.every_op import with_a_computed_argument, with_a_dynamic_axis, with_constant_operands
from fuzz.sources.generator.themes.modules import between_layers, channels_last_image, stack_of_layers
from fuzz.sources.generator.themes.realistic_sizes import layer_with_weights, over_a_vocabulary, picture, widen
from fuzz.sources.generator.themes.recurrent import packed_sequence, recurrent_layer
from fuzz.sources.generator.themes.second_size import start_second_size
from fuzz.sources.generator.themes.state import keep_state

B = TypeVar("B", bound=Builder)

_LENGTHS = (1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8)
_TRIES_PER_STEP = 6  # recipes guess, and eager rejects about one guess in eight
_SIMPLEST_OP = "aten.neg.default"  # what a step shrinks to, if the failure does not need its op
_FLEXIBLE = {"chain": 4, "sizes": 6, "layer": 2, "idiom": 2, "axis": 3, "argument": 3}
_MOVES_ZERO = ("add.Tensor", "exp", "cos", "sigmoid", "rsub.Scalar", "reciprocal", "log")
#: Ops that make a zero nonzero. A reduction after one of them shows whether a backend's padding leaks.
_REDUCES = (
    "sum",
    "mean",
    "sum.dim_IntList",
    "mean.dim",
    "amax",
    "amin",
    "max",
    "softmax.int",
    "prod.dim_int",
    "argmax",
)


@functools.cache
def _weighted(names: frozenset[str] | None, least: int = 0) -> list[Op]:
    wanted = (op for name, op in sorted(OPS.items()) if names is None or name in names)
    return [op for op in wanted for _ in range(max(op.weight, least))]


@functools.cache
def _simplest(names: frozenset[str] | None) -> int:
    return next((index for index, op in enumerate(_weighted(names)) if op.name == _SIMPLEST_OP), 0)


@functools.cache
def themes_of(profile: Profile) -> dict[str, float]:
    """Each theme's share of cases. A share in the profile is a fraction of what the shares before it leave."""
    if profile.is_narrow:
        return {"weights" if profile.weights else "picture": 1}
    idioms = {name: weight for name, (_, weight) in PATTERNS.items()}
    left, shares = 1.0, dict[str, float]()
    for share, weights in (
        (profile.flexible, {f"flexible {name}": weight for name, weight in _FLEXIBLE.items()}),
        (profile.state, {"state": 1}),
        (profile.complex, {"complex": 1}),
        (profile.wide, {"wide": 6, "vocabulary": 1}),
        (profile.dynamic, {"second size": 1}),
        (profile.between_layers, {"between layers": 1}),
        (profile.modules, {"nn layers": 3, "nn recurrent": 1}),
        (profile.packed_sequences, {"nn packed sequence": 1}),
        (profile.control_flow, {"control flow": 1}),
        (profile.channels_last, {CHANNELS_LAST: 1}),
        (profile.patterns, idioms),
        (profile.padding, {"padding": 1}),
        (profile.constants, {"constant operands": 1}),
        (1, {"chain": 1}),
    ):
        shares |= {name: left * share * weight / sum(weights.values()) for name, weight in weights.items()}
        left *= 1 - share
    return {name: share for name, share in shares.items() if share}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Eager runs without warnings, and from one random state: what a random op returns decides which ops fit next."""
    torch.default_generator.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        yield


@quietly()
def build_case(chooser: Chooser, profile: Profile) -> Case | None:
    """A case of the profile's theme that eager accepts, or occasionally None."""
    if profile.theme in _OF_SEVERAL_CALLS:
        builder = MultiCallBuilder(chooser, profile)
        with builder.attempt():
            _OF_SEVERAL_CALLS[profile.theme](builder)
        case = finished(builder)
        return case if case and (case.states or any(tensor.varies() for tensor in case.tensors.values())) else None
    b = Builder(chooser, profile)
    with b.attempt():
        _OF_ONE_CALL.get(profile.theme, _idiom)(b)
    return finished(b)


@grouped
def _add_random_steps(b: Builder, *counts: int) -> None:
    """Adds a number of random steps picked from `counts`, plus one if no op of the profile's focus is there yet."""
    count = b.pick(counts) + bool(b.profile.focus and b.profile.focus.isdisjoint(step.op for step in b.steps))
    _chain(b, min(len(b.steps) + count, b.profile.max_steps - b.gradients))


def _idiom(b: Builder) -> None:
    _add_random_steps(b, 0, 0, 0, 0, 0, 1)
    grouped(add_idiom)(b, b.profile.theme)
    _add_random_steps(b, 0, 0, 0, 1, 1, 2)


def _starting_with(start: Callable[[B], object], *counts: int) -> Callable[[B], None]:
    """A theme that calls `start`, and then adds a number of random steps picked from `counts`."""

    def theme(b: B) -> None:
        b.chooser.group(lambda: start(b))
        _add_random_steps(b, *counts)

    return theme


def _step_on(b: Builder, x: Value) -> None:
    """Adds a random step that consumes `x`."""
    before = len(b.steps)
    for _ in range(_TRIES_PER_STEP):
        with b.attempt():
            b.pinned = x
            _weighted_step(b)
        if len(b.steps) > before:
            return


def _second_size(b: Builder) -> None:
    if not b.gradients:
        start_second_size(b)
        if b.pinned:
            _weighted_step(b)


def _padding(b: Builder) -> None:
    apply(b, b.pick(_REDUCES), apply(b, b.pick(_MOVES_ZERO), b.operand("f", 1)))


def _picture(b: Builder) -> None:
    x = picture(b)
    if b.flag():
        _step_on(b, x)
    else:
        _idiom_on(b, x)


def _idiom_on(b: Builder, x: Value) -> None:
    b.pinned = x
    add_idiom(b, b.pick(list(PATTERNS)))


def _sizes(b: MultiCallBuilder) -> None:
    x = dynamic_input(b)
    if b.chance(0.25):
        _step_on(b, x)
    feed_a_size(b)


_OF_ONE_CALL: dict[str, Callable[[Builder], None]] = {
    "between layers": _starting_with(between_layers, 0),
    "chain": lambda b: _chain(b, min(b.pick(_LENGTHS), b.profile.max_steps - b.gradients)),
    CHANNELS_LAST: _starting_with(lambda b: _step_on(b, channels_last_image(b)), 0, 0, 0, 1, 2),
    "complex": _starting_with(through_complex_numbers, 0),
    "constant operands": _starting_with(with_constant_operands, 0, 1, 2, 3, 4),
    "control flow": _starting_with(lambda b: branches_and_loops(b, _step_on), 0, 0, 1),
    "nn layers": _starting_with(stack_of_layers, 0, 0, 0, 1),
    "nn packed sequence": packed_sequence,
    "nn recurrent": _starting_with(recurrent_layer, 0),
    "padding": _padding,
    "picture": _starting_with(_picture, 0, 1),
    "second size": _starting_with(_second_size, 0, 1, 2),
    "vocabulary": over_a_vocabulary,
    "weights": _starting_with(layer_with_weights, 0, 0, 0, 1),
    "wide": _starting_with(widen, 1, 2, 3),
}
_OF_SEVERAL_CALLS: dict[str, Callable[[MultiCallBuilder], None]] = {
    "flexible argument": _starting_with(with_a_computed_argument, 0, 0, 1),
    "flexible axis": _starting_with(with_a_dynamic_axis, 0, 1, 1, 2, 3),
    "flexible chain": _starting_with(lambda b: _step_on(b, dynamic_input(b)), 0, 1, 1, 2, 3),
    "flexible idiom": _starting_with(lambda b: _idiom_on(b, dynamic_input(b)), 0, 0, 1),
    "flexible layer": _starting_with(lambda b: through_a_layer(b, dynamic_input(b)), 0, 0, 1),
    "flexible sizes": _starting_with(_sizes, 0, 0, 1, 2),
    "state": _starting_with(keep_state, 0),
}


@grouped
def _weighted_step(b: Builder) -> None:
    aimed = _weighted(b.profile.focus, 1) if b.profile.focus and b.chance(0.5, simplest=True) else None
    if not (ops := aimed or _weighted(b.profile.ops)):
        raise Rejected
    op = b.pick(ops, 0 if aimed else _simplest(b.profile.ops))
    b.chooser.group(lambda: op.add_to(b))


def _chain(b: Builder, length: int) -> None:
    for _ in range(_TRIES_PER_STEP * length):
        if len(b.steps) >= length:
            return
        with b.attempt():
            _weighted_step(b)
