"""Prints a `cond` or a loop as people write it: with torch's own op for export, or scripted for a trace.

Each body is a function, whose name is a `stem` and the body's role.
"""

from collections.abc import Sequence

from fuzz.case.bodies import BODY_ROLES, body_operands, carried_count
from fuzz.case.model import COND, Step


def body_function(
    step: Step, index: int, stem: str, inputs: Sequence[str], lines: list[str], outputs: list[str]
) -> str:
    is_turn = step.op != COND and index == 1  # `while_loop` wants a tuple even for one value
    returned = _tuple(outputs) if is_turn else ", ".join(outputs)
    return _function(f"{stem}_{BODY_ROLES[step.op][index]}", inputs, [*lines, f"return {returned}"])


def call_for_export(step: Step, stem: str, operands: Sequence[str]) -> str:
    """An expression that gives one tensor for a step with one result, and else a tuple."""
    functions = [f"{stem}_{role}" for role in BODY_ROLES[step.op]]
    if step.op == COND:
        return f"torch.cond({operands[0]}, {', '.join(functions)}, {_tuple(operands[1:])})"
    carried, others = operands[: carried_count(step)], operands[carried_count(step) :]
    if others:
        functions = [f"lambda *_carried: {function}(*_carried, {', '.join(others)})" for function in functions]
    return f"torch.while_loop({', '.join(functions)}, {_tuple(carried)}){'[0]' if len(carried) == 1 else ''}"


def scripted_function(step: Step, stem: str, turns: int | None) -> str:
    """The function `stem`, which takes the step's operands and gives what `call_for_export` does.

    `turns` is for a loop that has as many in every call. It becomes `for`, and any other loop `while`.
    """
    names = [f"u{index}" for index in range(len(body_operands(step)))]
    first, second = (f"{stem}_{role}({', '.join(names)})" for role in BODY_ROLES[step.op])
    if step.op == COND:
        results = ", ".join(f"v{index}" for index in range(len(step.outs)))
        lines = ["if bool(predicate):", f"    {results} = {first}", "else:", f"    {results} = {second}"]
        names = ["predicate", *names]
    else:
        results = ", ".join(names[: carried_count(step)])
        head = f"while bool({first}):" if turns is None else f"for _ in range({turns}):"
        lines = [head, f"    {_tuple(names[: carried_count(step)])} = {second}"]
    return f"@torch.jit.script\n{_function(stem, names, [*lines, f'return {results}'])}"


def _function(name: str, parameters: Sequence[str], lines: list[str]) -> str:
    return "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines])


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
