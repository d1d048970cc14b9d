"""Checks the steps of a case file, and the names that they define and use."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from fuzz.case.bodies import BODY_ROLES, body_operands, carried_count
from fuzz.case.model import COND, PROFILER_OPS, QUANTISED_OPS, SCALAR_OPS, Case, CaseError, Step, is_reference
from fuzz.case.schema import check_keys, typed

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ATEN_OP = re.compile(r"aten\.[A-Za-z_][A-Za-z0-9_]*\.[A-Za-z0-9_]+")
_MAX_NESTING = 4  # of lists in an argument, and of bodies; no ATen argument is deeper than a list of lists
_LISTED_NAMES = 12  # how many defined names an error lists


def check_step(where: str, record: Any, depth: int = 0) -> None:
    check_keys(record, where, ("out", "op"), ("args", "kwargs", "bodies"))
    for number, body in enumerate(typed(record.get("bodies", []), list[Any], where), 1):
        if depth == _MAX_NESTING:
            raise CaseError(f"{where}: bodies may be nested {_MAX_NESTING} deep")
        check_keys(body, f"{where}, body {number}", ("inputs", "steps", "outputs"), ())
        for inner, inner_record in enumerate(typed(body["steps"], list[Any], f"{where}, body {number}"), 1):
            check_step(f"{where}, body {number}, step {inner}", inner_record, depth + 1)
    step: Step = typed(record, Step, where)
    if step.op in BODY_ROLES:
        _check_control_flow(where, step)
    elif not _ATEN_OP.fullmatch(step.op) and step.op not in SCALAR_OPS | PROFILER_OPS | QUANTISED_OPS:
        raise CaseError(f'{where}: "{step.op}" is not an operator; write aten.NAME.OVERLOAD, such as aten.add.Tensor')
    elif step.bodies:
        raise CaseError(f'{where}: only {" and ".join(BODY_ROLES)} have "bodies"')
    for argument in [*step.args, *step.kwargs.values()]:
        _check_argument(where, argument, depth=0)


def _check_argument(where: str, argument: Any, depth: int) -> None:
    if isinstance(argument, dict) or depth > _MAX_NESTING:
        raise CaseError(f"{where}: an argument is a number, a string, a bool, null or a list of those")
    if isinstance(argument, list):
        for item in argument:
            _check_argument(where, item, depth + 1)


def _check_control_flow(where: str, step: Step) -> None:
    def is_list_of_names(argument: Any) -> bool:
        return isinstance(argument, list) and all(map(is_reference, argument))

    is_cond, (first, second) = step.op == COND, step.args if len(step.args) == 2 else (None, None)
    if step.kwargs or not is_list_of_names([first] if is_cond else first) or not is_list_of_names(second):
        form = '["%predicate", ["%operand", ...]]' if is_cond else '[["%carried", ...], ["%other", ...]]'
        raise CaseError(f'{where}: the "args" of {step.op} are {form}')
    if len(step.bodies) != 2:
        raise CaseError(f'{where}: {step.op} has two "bodies": {" and ".join(BODY_ROLES[step.op])}')
    if not step.outs or (not is_cond and len(step.outs) != carried_count(step)):
        raise CaseError(f'{where}: "out" needs a name for each {"result" if is_cond else "carried value"}')
    counts = (len(step.outs) if is_cond else 1, len(step.outs))
    for number, (body, count) in enumerate(zip(step.bodies, counts, strict=True), 1):
        if len(body.inputs) != len(body_operands(step)):
            raise CaseError(f'{where}, body {number}: it needs {len(body_operands(step))} "inputs", one an operand')
        if len(body.outputs) != count:
            raise CaseError(f'{where}, body {number}: it needs {count} "outputs", not {len(body.outputs)}')


def check_names(case: Case) -> None:
    _check_scope([(name, f'tensor "{name}"') for name in case.tensors], case.steps, case.outputs, "")


def _check_scope(given: Iterable[tuple[str, str]], steps: Sequence[Step], outputs: Sequence[str], within: str) -> None:
    """`given` has each name that is defined from the start, with where that is. A body sees only its own inputs."""
    defined: dict[str, None] = {}

    def define(name: str, where: str) -> None:
        if not _NAME.fullmatch(name):
            raise CaseError(f'{where}: "{name}" is not a name (letters, digits and _, not starting with a digit)')
        if name in defined:
            raise CaseError(f'{where}: "{name}" is already defined')
        defined[name] = None

    def require(name: str, spelled: str, where: str) -> None:
        if name not in defined:
            names = ", ".join(list(defined)[-_LISTED_NAMES:])
            if len(defined) > _LISTED_NAMES:
                names = f"..., {names}"
            raise CaseError(f'{where}: "{spelled}" is not defined (defined so far: {names or "nothing"})')

    for name, where in given:
        define(name, where)
    for number, step in enumerate(steps, 1):
        where = f"{within}step {number}"
        for name in step.operands:
            require(name, f"%{name}", where)
        for index, body in enumerate(step.bodies, 1):
            inputs = [(name, f"{where}, body {index}") for name in body.inputs]
            _check_scope(inputs, body.steps, body.outputs, f"{where}, body {index}, ")
        for name in step.outs:
            define(name, where)
    if not outputs:
        raise CaseError("outputs: a case needs at least one output")
    for name in outputs:
        require(name, name, f"{within}outputs")
