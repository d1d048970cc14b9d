"""`cond` and loops, one or several, whose bodies are a few random steps."""

from collections.abc import Callable, Sequence

from fuzz.case.bodies import plainly_named, without_dead_steps
from fuzz.case.model import COND, WHILE_LOOP, Body, Step
from fuzz.eager.aliasing import memory_of
from fuzz.eager.uninitialised import is_unpredictable
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.record import apply

#: Adds a random step that consumes the value.
StepOn = Callable[[Builder, Value], None]

#: Most steps of a body are of these, which seldom fail alone: an op that fails anywhere would hide the control flow.
_USUAL = "mul.Tensor sin relu tanh sigmoid cos softmax.int maximum neg gelu cumsum linear layer_norm flip".split()
_TRIES = 4  # for a step that keeps its operand's shape and dtype, as about half of all steps do


def branches_and_loops(b: Builder, step_on: StepOn) -> None:
    """Each further one works on the same input as the first, or on the last result."""
    first = x = b.tensor(b.shape(1, 4), b.dtype("f"), 0)
    ends = []
    for _ in range(b.one_of(1, 1, 2, 2, 3)):
        x = _cond(b, x, step_on) if b.chance(0.7) else _loop(b, x, step_on)
        ends.append(x)
        x = first if b.flag() else x
    if len(ends) > 1 and b.flag():
        b.add(b.one_of("add.Tensor", "mul.Tensor"), *ends[-2:])
    if b.chance(0.3):
        b.kept.append(ends[0].name)


def _cond(b: Builder, x: Value, step_on: StepOn, may_nest: bool = True) -> Value:
    predicate, count = _predicate(b, x), b.one_of(1, 1, 1, 2)

    def branch() -> list[Value]:
        if may_nest and b.chance(0.08):
            return [_cond(b, x, step_on, may_nest=False) for _ in range(count)]
        return [_alike(b, x, step_on) for _ in range(count)]

    operands, bodies = _bodies(b, [x], branch, branch)
    return b.add_control_flow(COND, [predicate, operands], bodies)[0]


def _predicate(b: Builder, x: Value) -> Value:
    if b.chance(0.15):
        return b.tensor([1], "bool", 0)
    total = b.add(b.one_of("sum", "mean", "max", "min"), x)
    return b.add(b.one_of("gt.Scalar", "lt.Scalar", "ge.Scalar"), total, b.one_of(0, 0.3, -0.7, 1.1))


def _loop(b: Builder, x: Value, step_on: StepOn) -> Value:
    """It counts its turns, so it always ends. It may also end early, on the value that it carries."""
    shape = [] if b.flag() else [1]
    counter, turns = b.literal([0] if shape else 0, b.one_of("int64", "int32", "float32"), 0.6), b.one_of(2, 3, 1, 0, 5)
    carried = [counter, x, *([b.tensor(x.shape, x.dtype)] if b.chance(0.3) else [])]

    def condition() -> list[Value]:
        goes_on = b.add("lt.Scalar", b.add("sum", counter) if shape and b.flag() else counter, turns)
        return [b.add("logical_and", goes_on, _is_small(b, x)) if b.chance(0.25) else goes_on]

    def turn() -> list[Value]:
        new = _cond(b, x, step_on, may_nest=False) if b.chance(0.1) else _alike(b, x, step_on)
        others = [b.add("clone", x) if b.flag() else b.add("add.Tensor", other, new) for other in carried[2:]]
        return [b.add("add.Tensor", counter, 1), new, *others]

    operands, bodies = _bodies(b, carried, condition, turn)
    results = b.add_control_flow(WHILE_LOOP, [carried, operands[len(carried) :]], bodies)
    if b.chance(0.8):  # models seldom return the counter
        b.results.remove(results[0])
    return results[1]


def _is_small(b: Builder, x: Value) -> Value:
    return b.add("lt.Scalar", b.add("mean", b.add("abs", x)), b.one_of(2.3, 0.7, 9.1))


def _alike(b: Builder, x: Value, step_on: StepOn) -> Value:
    """A new tensor with the shape and the dtype of `x`, after one or two steps."""
    y = x
    for _ in range(b.one_of(1, 1, 2)):
        for _ in range(_TRIES):
            with b.attempt(), b.all_or_nothing():
                before = len(b.steps)
                if b.chance(0.8):
                    apply(b, b.pick(_USUAL), y)
                else:
                    step_on(b, y)
                new, steps = b.results[-1] if b.results else x, b.steps[before:]
                if not steps or any(step.writes or is_unpredictable(step.name) for step in steps):
                    raise Rejected
                if (new.shape, new.dtype) != (x.shape, x.dtype) or not new.tensor.is_contiguous():
                    raise Rejected
                y = new
                break
    return b.add("clone", y) if memory_of(y.tensor) == memory_of(x.tensor) else y


def _bodies(b: Builder, first: Sequence[Value], *parts: Callable[[], list[Value]]) -> tuple[list[Value], list[Body]]:
    """The operands, which start with `first`, and a body for each part. They are whatever the parts read."""
    built = [without_dead_steps(b.apart(part)) for part in parts]
    read = (name for body in built for name in _read_from_outside(body.steps))
    names = list(dict.fromkeys([*(value.name for value in first), *read]))
    return list(map(b.value, names)), [plainly_named(Body(names, body.steps, body.outputs)) for body in built]


def _read_from_outside(steps: Sequence[Step]) -> list[str]:
    own = {name for step in steps for name in step.outs}
    return [name for step in steps for name in step.operands if name not in own]
