"""Writes the function that takes the place of an op, from the calls that a model made and what a rewrite gave."""

import ast
import functools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fuzz.remedies.calls import AtenCall, literal

_KINDS = ("(list, tuple)", "bool", "torch.dtype")  # of an argument, which besides a tensor tell overloads apart


@dataclass(frozen=True, eq=False)
class SeenCall:
    func: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    call: AtenCall | None  # None if it reaches no ATen operator
    body: str  # empty if the rewrite leaves the call alone
    within: tuple[Any, ...] = ()  # the Python functions of torch's that it was made in, outermost first
    site: Any = None  # a `Site`, if the user's own code made it


def definition(name: str, seen: Sequence[SeenCall]) -> str:
    """A function for calls of one `Form`, which returns None for a call that it leaves alone."""
    calls = [(item, item.call) for item in seen if item.call]
    given = {parameter for _, call in calls for parameter in call.args}
    branches: dict[tuple[str, tuple[str, ...]], None] = {}
    for item, call in calls:
        if item.body and not any(body == item.body and _holds(tests, call) for body, tests in branches):
            others = [other for rival, other in calls if rival.body != item.body]
            branches[item.body, _telling_apart(call, others)] = None
    lines = []
    for body, tests in branches:
        body = _without_defaults(body, calls[0][1], given)
        lines.append(f"if {_all_of(tests)}:\n{textwrap.indent(body, '    ')}" if tests else body)
    if all(tests for _, tests in branches):
        lines.append("return None")
    return _function(name, [call for _, call in calls], "\n".join(lines))


def alone(name: str, seen: Sequence[SeenCall], asserting: bool = False) -> str:
    """A function for calls that all have one body. With `asserting`, it refuses a call for which that is wrong."""
    calls = [item.call for item in seen if item.call]
    given = {parameter for call in calls for parameter in call.args}
    needed = [test for test, is_needed in calls[0].conditions.items() if is_needed and asserting]
    needed = [test for test in needed if all(_holds([test], call) for call in calls)]
    body = _without_defaults(seen[0].body, calls[0], given)
    return _function(name, calls, f"assert {_all_of(needed)}\n{body}" if needed else body)


def _function(name: str, calls: Sequence[AtenCall], body: str) -> str:
    renamed = [f"{parameter} = {keyword}" for parameter, keyword in calls[0].form.keywords]
    signature = _signature(calls, names_in(body).union(*(call.args for call in calls)))
    return f"def {name}({signature}):\n" + textwrap.indent("\n".join([*renamed, body]), "    ")


@functools.lru_cache(maxsize=1024)
def names_in(source: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))


def _all_of(tests: Sequence[str]) -> str:
    return " and ".join(f"({test})" if " or " in test and len(tests) > 1 else test for test in tests)


def _holds(tests: Sequence[str], call: AtenCall) -> bool | None:
    """None if testing raises."""
    try:
        return bool(call.value(_all_of(tests) or "True"))
    except Exception:
        return None


def _telling_apart(call: AtenCall, others: Sequence[AtenCall]) -> tuple[str, ...]:
    """The call's needed conditions, and as few of its others as are false of every call in `others`."""
    conditions = dict(call.conditions)
    if any(_holds(list(conditions), other) is not False for other in others):  # the rewrite raised on one of them
        for name, value in call.args.items():
            if isinstance(value, torch.Tensor):
                shape = f"list({name}.shape) == {[int(size) for size in call.value(f'{name}.shape')]}"
                conditions |= dict.fromkeys([f"{name}.dtype == {value.dtype}", f"{name}.dim() == {value.dim()}"], False)
                conditions[shape] = conditions.get(shape, False)
    tests = list(conditions)
    for test in reversed(conditions):
        rest = [other for other in tests if other != test]
        if not conditions[test] and all(_holds(rest, other) is False for other in others):
            tests = rest
    return tuple(tests)


def _without_defaults(body: str, call: AtenCall, given: set[str]) -> str:
    """Drops `padding=padding` where no call gives a padding."""
    for name in call.parameters.keys() - given:
        if not re.search(rf"\b{name}(, \w+)* = ", body):
            body = re.sub(rf"(, |(?<=\()){name}={name}(?=[,)])", "", body).replace("(, ", "(")
    return body


def _signature(calls: Sequence[AtenCall], used: frozenset[str] | set[str]) -> str:
    form, keywords = calls[0].form, dict(calls[0].form.keywords)
    parts, by_name_only, has_default = list[str](), False, False
    for index, name in enumerate(form.order):
        if name not in used:
            continue
        if name == form.unpacked:
            parts, by_name_only = [*parts, f"*{name}"], True
            continue
        if not by_name_only and (index >= form.positional or index > len(parts)):  # or a later one would take its place
            parts, by_name_only = [*parts, "*"], True
        has_default |= calls[0].parameters[name].has_default_value() or any(name not in call.args for call in calls)
        default = f"={literal(calls[0].default(name))}" if has_default else ""
        parts.append(keywords.get(name, name) + default)
    if form.ignored:
        parts += [*([] if by_name_only else ["*"]), *(f"{name}=None" for name in form.ignored)]
    return ", ".join(parts)


def routing(own: Sequence[SeenCall], others: Sequence[SeenCall]) -> str:
    """A test of `args` and `kwargs` that is true of each call in `own`, and false of those in `others`."""
    alternatives: list[str] = []
    for item in own:
        if not any(_passes(tests, item) for tests in alternatives):
            tests = _form_tests(item)
            for test in reversed(tests):
                rest = [other for other in tests if other != test]
                tests = rest if rest and all(_passes(" and ".join(rest), other) is False for other in others) else tests
            alternatives.append(" and ".join(tests))
    return " or ".join(alternatives)


def _form_tests(item: SeenCall) -> list[str]:
    tests = [f"len(args) == {len(item.args)}", f"sorted(kwargs) == {literal(sorted(item.kwargs))}"]
    values = [f"args[{index}]" for index in range(len(item.args))]
    values += [f"kwargs[{literal(key)}]" for key in item.kwargs]
    for value in values:
        each = [f"torch.is_tensor({value})", *(f"isinstance({value}, {kind})" for kind in _KINDS)]
        tests += [test if _passes(test, item) else f"not {test}" for test in each]
    return tests


def _passes(test: str, item: SeenCall) -> bool | None:
    try:
        return bool(eval(test, {"torch": torch, "args": item.args, "kwargs": item.kwargs}))
    except LookupError:
        return None
