"""What changed between two versions of a Python file, statement by statement. Comments and layout change nothing."""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fuzz.backends.library import Definition, Library, definitions, parsed, strings_in
from fuzz.runner.aim import Edit

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_NO_CODE = (ast.Import, ast.ImportFrom)  # outside a function, a new one shows in the statements that use it


@dataclass(frozen=True)
class _Statement:
    """One statement, without its nested blocks."""

    within: tuple[str, ...]  # the kinds of block that enclose it
    dump: str
    lines: range = field(compare=False)
    names: frozenset[str] = field(compare=False)  # the variables that it uses


@dataclass
class FileChanges:
    edits: list[Edit] = field(default_factory=list)
    passes: set[str] = field(default_factory=set)  # those whose own code changed
    ops: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)  # those added, removed or moved outside any definition
    untestable: list[str] = field(default_factory=list)  # changes that no case can be shown to execute


def changes_in(file: str, old: bytes, new: bytes, library: Library) -> FileChanges:
    """A changed constant counts as a change to each statement of the file that reads it."""
    before, after, changed = parsed(old, f"the old {file}"), parsed(new, file), FileChanges()
    top_level = _top_level_changes(before, after)
    nodes = [node for statement in top_level for node in ast.walk(statement)]
    constants = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    changed.strings = _moved_strings(before, after)
    was, now = dict(_functions(before)), dict(_functions(after))
    classes = {node.name: node for node in definitions(before) if isinstance(node, ast.ClassDef)}
    read = set[str]()
    for top in definitions(after):
        is_class_changed = (
            isinstance(top, ast.ClassDef) and top.name in classes and _is_class_changed(classes[top.name], top)
        )
        edits = []
        for name, function in _functions(ast.Module([top], [])):
            statements = list(_statements(function.body))
            indices = _changed_indices(list(_statements(was[name].body)) if name in was else [], statements)
            if statements and (is_class_changed or name not in was or _head(was[name]) != _head(function)):
                indices.add(0)
            indices |= {index for index, statement in enumerate(statements) if statement.names & constants}
            read.update(*(statement.names & constants for statement in statements))
            if indices:
                whole = range(statements[0].lines.start, (function.end_lineno or 0) + 1)
                lines = tuple(dict.fromkeys(statements[index].lines for index in sorted(indices)))
                edits.append(Edit(file, name, whole, lines))
        changed.edits += edits
        if edits:
            changed.ops |= library.ops_of(top)
            if library.is_pass(top):
                changed.passes.add(top.name)
        elif is_class_changed:
            changed.untestable.append(f"{top.name}, which has no method")
    for name in sorted(was.keys() - now.keys()):
        changed.ops |= library.ops_of(was[name])
        changed.untestable.append(f"{name}, which is gone")
    if top_level and (constants - read or not constants):
        changed.untestable.append(f"{', '.join(sorted(constants - read)) or 'code'} outside any function")
    return changed


def _functions(tree: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """A property's setter has the name of its getter, so a repeated name gets an apostrophe."""
    taken = set[str]()
    for node in definitions(tree):
        name = prefix + node.name
        while name in taken:
            name += "'"
        taken.add(name)
        yield from _functions(node, f"{name}.") if isinstance(node, ast.ClassDef) else [(name, node)]


def _statements(block: Sequence[ast.AST], within: tuple[str, ...] = ()) -> Iterator[_Statement]:
    for node in block:
        if _is_docstring(node) or isinstance(node, (ast.Global, ast.Nonlocal)):  # these never run
            continue
        parts = [part for child in _own_parts(node) for part in ast.walk(child)]
        first = getattr(node, "lineno", None) or min(part.lineno for part in parts if hasattr(part, "lineno"))
        last = max([first, *(getattr(part, "end_lineno", first) for part in parts)])
        names = frozenset(part.id for part in parts if isinstance(part, ast.Name))
        yield _Statement(within, _head(node), range(first, last + 1), names)
        for key in _BLOCKS:
            yield from _statements(getattr(node, key, ()), (*within, key))


def _own_parts(node: ast.AST) -> list[ast.AST]:
    inner = {id(child) for key in _BLOCKS for child in getattr(node, key, ())}
    return [child for child in ast.iter_child_nodes(node) if id(child) not in inner]


def _head(node: ast.AST) -> str:
    return " ".join([type(node).__name__, getattr(node, "name", None) or "", *map(ast.dump, _own_parts(node))])


def _changed_indices(old: list[_Statement], new: list[_Statement]) -> set[int]:
    """A removal counts as a change to the statement that now runs in its place, or else to the one before."""
    indices = set[int]()
    for kind, gone, _, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "delete" and new:
            follows = start < len(new) and new[start].within == old[gone].within
            indices.add(start if follows else max(start - 1, 0))
        elif kind != "equal":
            indices.update(range(start, end))
    return indices


def _top_level(tree: ast.Module | ast.ClassDef) -> list[ast.stmt]:
    return [node for node in tree.body if not isinstance(node, (Definition, *_NO_CODE)) and not _is_docstring(node)]


def _top_level_changes(old: ast.Module | ast.ClassDef, new: ast.Module | ast.ClassDef) -> list[ast.stmt]:
    """The statements outside definitions that only one of the two has."""
    before, after = ({ast.dump(node): node for node in _top_level(tree)} for tree in (old, new))
    return [(before | after)[key] for key in before.keys() ^ after.keys()]


def _is_class_changed(old: ast.ClassDef, new: ast.ClassDef) -> bool:
    """Whether its attributes, bases or decorators changed. Any of its methods may depend on those."""
    return bool(_top_level_changes(old, new)) or _head(old) != _head(new)


def _moved_strings(old: ast.Module, new: ast.Module) -> set[str]:
    before, after = ([text for node in _top_level(tree) for text in strings_in(node)] for tree in (old, new))
    codes = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return {text for kind, a, b, c, d in codes if kind != "equal" for text in (*before[a:b], *after[c:d])}


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
