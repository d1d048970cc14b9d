"""The bodies of `cond` and of loops: what each is for, and edits that keep one well formed."""

from dataclasses import replace

from fuzz.case.model import COND, WHILE_LOOP, Body, Step

#: What each of an op's bodies is, in order.
BODY_ROLES = {COND: ("if_true", "if_false"), WHILE_LOOP: ("condition", "turn")}


def body_operands(step: Step) -> list[str]:
    """The values that each body is first called with. The predicate of a `cond` is not among them."""
    return step.operands[1:] if step.op == COND else step.operands


def carried_count(step: Step) -> int:
    """How many of a loop's operands each turn replaces. They come first."""
    return len(step.args[0])


def counted_to(step: Step) -> int | None:
    """`n`, for a loop that adds 1 to its first value in each turn and goes on while that is below `n`. Else None."""
    if step.op != WHILE_LOOP:
        return None
    condition, turn = map(plainly_named, step.bodies)
    counts = Step(turn.outputs[0], "aten.add.Tensor", ["%u0", 1]) in turn.steps
    match condition.steps:
        case [Step(op="aten.lt.Scalar", args=["%u0", int(limit)])] if counts:
            return limit
    return None


def plainly_named(body: Body) -> Body:
    """Inputs are u0, u1 and results v0, v1."""
    results = (name for step in body.steps for name in step.outs)
    names = {name: f"u{index}" for index, name in enumerate(body.inputs)}
    names |= {name: f"v{index}" for index, name in enumerate(results)}
    steps = [step.renamed(names) for step in body.steps]
    return Body([names[name] for name in body.inputs], steps, [names[name] for name in body.outputs])


def without_dead_steps(body: Body) -> Body:
    if any(step.writes for step in body.steps):
        return body
    needed, steps = set(body.outputs), []
    for step in reversed(body.steps):
        if not needed.isdisjoint(step.outs):
            steps.append(step)
            needed.update(step.operands)
    return replace(body, steps=steps[::-1])


def inner_name(step: Step, index: int, name: str) -> str:
    """What a run calls a value inside one of the step's bodies. No case can have such a name itself."""
    return f"{step.outs[0]}.{BODY_ROLES[step.op][index]}.{name}"
