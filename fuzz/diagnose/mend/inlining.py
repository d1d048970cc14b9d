"""Writes a rewrite in the place of one call in a user's file, with the user's own expressions as its arguments."""

import ast
import copy
import re
from collections.abc import Sequence
from typing import Any

from fuzz.remedies.calls import MODULES, AtenCall, literal
from fuzz.remedies.functions import SeenCall
from fuzz.remedies.sites import Site

_LONGEST = 100  # columns of an inlined expression


class NotEditable(Exception):
    """The call is written in a way that an edit cannot follow."""


def call_in_place(node: ast.expr, parent: ast.AST, seen: Sequence[SeenCall], function: str) -> tuple[str, bool]:
    """The expression that replaces `node`, and whether it calls `function` instead of doing its work."""
    calls, definition = [item.call for item in seen if item.call], ast.parse(function).body[0]
    assert isinstance(definition, ast.FunctionDef)
    readings = [_arguments(node, item.site, call) for item, call in zip(seen, calls, strict=True)]
    if len({str({name: ast.dump(value) for name, value in given.items()}) for given in readings}) > 1:
        raise NotEditable  # an argument that we would write as a number differs between calls
    given = readings[0]
    try:
        expression, needs_function = _Inliner(calls, given).expression(definition, node), False
    except NotEditable:
        expression, needs_function = _call_of(definition, given, calls[0]), True
    return _source_of(expression, parent), needs_function


def _written(node: ast.expr, site: Site) -> list[tuple[Any, ast.expr]]:
    """Each value that the call was given, with the expression that gave it."""
    keywords: list[ast.keyword] = []
    if isinstance(node, ast.Call):
        is_method = site.func.__qualname__.startswith("Tensor") and isinstance(node.func, ast.Attribute)
        nodes, keywords = [*([node.func.value] if is_method else []), *node.args], node.keywords  # type: ignore[attr-defined]
    elif isinstance(node, ast.UnaryOp):
        nodes = [node.operand]
    else:
        nodes = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.left, *node.comparators]  # type: ignore[attr-defined]
        nodes = nodes[::-1] if site.func.__name__.startswith("__r") or _is_literal(nodes[0]) else nodes
    if any(isinstance(item, ast.Starred) for item in nodes) or any(keyword.arg is None for keyword in keywords):
        raise NotEditable
    # torch's Python functions pass their first arguments on by position, and the rest by name
    values = [*site.args, *site.kwargs.values()]
    pairs = list(zip(values, nodes, strict=False))
    return pairs + [(site.kwargs[keyword.arg], keyword.value) for keyword in keywords if keyword.arg in site.kwargs]


def _arguments(node: ast.expr, site: Site, call: AtenCall) -> dict[str, ast.expr]:
    written = _written(node, site)

    def expression(value: Any) -> ast.expr:
        same = {ast.dump(node): node for given, node in written if given is value and value is not None}
        if len(same) == 1:
            return next(iter(same.values()))
        if isinstance(value, (list, tuple)):
            return ast.List(list(map(expression, value)))
        try:
            return ast.parse(literal(value), mode="eval").body
        except TypeError:
            raise NotEditable from None

    return {name: expression(value) for name, value in call.args.items()}


def _is_literal(node: ast.expr) -> bool:
    return all(not isinstance(part, ast.Name) or part.id in MODULES for part in ast.walk(node)) and not _does_work(node)


def _does_work(node: ast.expr) -> bool:
    return any(isinstance(part, (ast.Call, ast.BinOp, ast.Compare, ast.NamedExpr)) for part in ast.walk(node))


def _call_of(definition: ast.FunctionDef, given: dict[str, ast.expr], call: AtenCall) -> ast.expr:
    args, keywords, names = list[ast.expr](), list[ast.keyword](), dict(call.form.keywords)
    positional = [argument.arg for argument in definition.args.args]
    for name, value in given.items():
        if name == call.form.unpacked:
            args += value.elts if isinstance(value, ast.List) else [ast.Starred(value)]
        elif positional[len(args) : len(args) + 1] == [name] and not keywords and not _is_literal(value):
            args.append(value)
        else:
            keywords.append(ast.keyword(names.get(name, name), value))
    return ast.Call(ast.Name(definition.name), args, keywords)


class _Inliner(ast.NodeTransformer):
    """Substitutes the arguments into a function of plain assignments, and works out what is constant."""

    def __init__(self, calls: Sequence[AtenCall], given: dict[str, ast.expr]) -> None:
        defaults = {name: ast.parse(literal(calls[0].default(name)), mode="eval").body for name in calls[0].parameters}
        self._calls, self._values, self._given = calls, defaults | given, given
        self._constant = {name for name, value in self._values.items() if _is_literal(value)}
        self._assigned: set[str] = set()

    def expression(self, definition: ast.FunctionDef, original: ast.expr) -> ast.expr:
        *statements, last = (statement for statement in definition.body if not isinstance(statement, ast.Assert))
        for statement in statements:
            if not (isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)):
                raise NotEditable
            self._values[statement.targets[0].id] = self.visit(statement.value)
            self._assigned.add(statement.targets[0].id)
        if not isinstance(last, ast.Return) or last.value is None:
            raise NotEditable
        result: ast.expr = self.visit(last.value)
        used = list(map(id, ast.walk(result)))
        work = [value for value in self._values.values() if _does_work(value)]
        if any(used.count(id(value)) != 1 for value in work) or len(ast.unparse(result)) > _LONGEST:
            raise NotEditable
        return _as_the_user_calls(result, original, self._calls[0])

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name):
            return self._values.get(node.id, node)
        if isinstance(node, ast.expr) and (constant := self._worked_out(node)):
            return constant
        if isinstance(node, (ast.ListComp, ast.GeneratorExp, ast.Lambda)):
            raise NotEditable  # its variable could hide one of the user's
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
            first = ast.unparse(node.values[0])
            if first in self._constant - self._assigned and not self._calls[0].value(first):
                return self.visit(node.values[1])
        return self.generic_visit(node)

    def _worked_out(self, node: ast.expr) -> ast.expr | None:
        """A literal, if the expression reads only literals and ranks."""
        source = ast.unparse(node)
        names = {part.id for part in ast.walk(ast.parse(_without_ranks(source))) if isinstance(part, ast.Name)}
        if not names & self._values.keys() and ".dim()" not in source:
            return None
        if names & self._values.keys() - self._constant or any(name in source for name in self._assigned):
            return None
        try:
            (text,) = {literal(call.value(source)) for call in self._calls}
        except Exception:
            return None
        return ast.parse(text, mode="eval").body


def _without_ranks(source: str) -> str:
    return re.sub(r"\b\w+(\[0\])?\.dim\(\)", "0", source)


def _as_the_user_calls(result: ast.expr, original: ast.expr, call: AtenCall) -> ast.expr:
    """Where the op is called again, keeps the user's function or method, and leaves out default arguments."""
    for node in ast.walk(result):
        if not (isinstance(node, ast.Call) and getattr(node.func, "attr", "") == call.name):
            continue
        defaults = {name: {literal(call.default(name)), *_single(call.default(name))} for name in call.parameters}
        node.keywords = [
            word for word in node.keywords if ast.unparse(word.value) not in defaults.get(word.arg or "", ())
        ]
        if isinstance(original, ast.Call) and getattr(original.func, "attr", "") == call.name:
            assert isinstance(node.func, ast.Attribute)
            if not call.func.__qualname__.startswith("Tensor"):
                node.func = copy.copy(original.func)
            elif getattr(node.func.value, "id", "") in MODULES:
                node.func = ast.Attribute(node.args.pop(0), call.name)
        break
    return result


def _single(default: Any) -> list[str]:
    """The one number that stands for a default such as (0, 0)."""
    return [literal(default[0])] if isinstance(default, tuple) and len(set(default)) == 1 else []


def _source_of(expression: ast.expr, parent: ast.AST) -> str:
    """The source of `expression`, in brackets if it needs them in that place."""
    source = ast.unparse(expression)
    source = source if '"' in source or "\\" in source else source.replace("'", '"')
    is_free = isinstance(parent, (ast.stmt, ast.keyword, ast.List, ast.Tuple, ast.Dict, ast.Lambda, ast.Call))
    is_tight = isinstance(expression, (ast.Call, ast.Name, ast.Attribute, ast.Subscript))
    return source if is_tight or (is_free and not isinstance(expression, ast.Tuple)) else f"({source})"
