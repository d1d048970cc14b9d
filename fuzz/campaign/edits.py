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
    """Without the blocks that it holds."""

    within: tuple[str, ...]  # the kinds of block round it
    dump: str
    lines: range = field(compare=False)
    names: frozenset[str] = field(compare=False)  # that it reads


@dataclass
class Changed:
    edits: list[Edit] = field(default_factory=list)
    passes: set[str] = field(default_factory=set)  # those whose own code changed
    ops: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # the strings that came, went or moved outside any definition
    unseen: list[str] = field(default_factory=list)  # changes that no case can be seen to run


def changes_in(file: str, old: bytes, new: bytes, library: Library) -> Changed:
    """A changed constant counts as a change to each statement of the file that reads it."""
    before, after, changed = parsed(old, f"the old {file}"), parsed(new, file), Changed()
    loose = _loose_changes(before, after)
    constants = {it.id for each in loose for it in ast.walk(each) if isinstance(it, ast.Name) and _is_set(it)}
    changed.words = _moved_strings(before, after)
    was, now = dict(_functions(before)), dict(_functions(after))
    classes = {each.name: each for each in definitions(before) if isinstance(each, ast.ClassDef)}
    read = set[str]()
    for top in definitions(after):
        is_reshaped = isinstance(top, ast.ClassDef) and top.name in classes and _is_reshaped(classes[top.name], top)
        edits = []
        for name, function in _functions(ast.Module([top], [])):
            statements = list(_statements(function.body))
            places = _changed_places(list(_statements(was[name].body)) if name in was else [], statements)
            if statements and (is_reshaped or name not in was or _head(was[name]) != _head(function)):
                places.add(0)
            places |= {place for place, each in enumerate(statements) if each.names & constants}
            read.update(*(each.names & constants for each in statements))
            if places:
                whole = range(statements[0].lines.start, (function.end_lineno or 0) + 1)
                edits.append(
                    Edit(file, name, whole, tuple(dict.fromkeys(statements[it].lines for it in sorted(places))))
                )
        changed.edits += edits
        if edits:
            changed.ops |= library.ops_of(top)
            changed.passes.update([top.name] * library.is_pass(top))
        elif is_reshaped:
            changed.unseen.append(f"{top.name}, which has no method")
    for name in sorted(was.keys() - now.keys()):
        changed.ops |= library.ops_of(was[name])
        changed.unseen.append(f"{name}, which is gone")
    if loose and (constants - read or not constants):
        changed.unseen.append(f"{', '.join(sorted(constants - read)) or 'code'} outside any function")
    return changed


def _functions(tree: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """A property's setter has the name of its getter, so a name that comes again is primed."""
    taken = set[str]()
    for each in definitions(tree):
        name = prefix + each.name
        while name in taken:
            name += "'"
        taken.add(name)
        yield from _functions(each, f"{name}.") if isinstance(each, ast.ClassDef) else [(name, each)]


def _statements(block: Sequence[ast.AST], within: tuple[str, ...] = ()) -> Iterator[_Statement]:
    for node in block:
        if _is_text(node) or isinstance(node, (ast.Global, ast.Nonlocal)):  # these never run
            continue
        parts = [it for each in _own_parts(node) for it in ast.walk(each)]
        first = getattr(node, "lineno", None) or min(it.lineno for it in parts if hasattr(it, "lineno"))
        last = max([first, *(getattr(it, "end_lineno", first) for it in parts)])
        names = frozenset(it.id for it in parts if isinstance(it, ast.Name))
        yield _Statement(within, _head(node), range(first, last + 1), names)
        for key in _BLOCKS:
            yield from _statements(getattr(node, key, ()), (*within, key))


def _own_parts(node: ast.AST) -> list[ast.AST]:
    inner = {id(each) for key in _BLOCKS for each in getattr(node, key, ())}
    return [each for each in ast.iter_child_nodes(node) if id(each) not in inner]


def _head(node: ast.AST) -> str:
    return " ".join([type(node).__name__, getattr(node, "name", None) or "", *map(ast.dump, _own_parts(node))])


def _changed_places(old: list[_Statement], new: list[_Statement]) -> set[int]:
    """A removal counts as a change to the statement that now runs in its place, or else to the one before."""
    places = set[int]()
    for kind, gone, _, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "delete" and new:
            follows = start < len(new) and new[start].within == old[gone].within
            places.add(start if follows else max(start - 1, 0))
        elif kind != "equal":
            places.update(range(start, end))
    return places


def _loose(tree: ast.Module | ast.ClassDef) -> list[ast.stmt]:
    return [each for each in tree.body if not isinstance(each, (Definition, *_NO_CODE)) and not _is_text(each)]


def _loose_changes(old: ast.Module | ast.ClassDef, new: ast.Module | ast.ClassDef) -> list[ast.stmt]:
    """The statements outside definitions that only one of the two has."""
    before, after = ({ast.dump(each): each for each in _loose(tree)} for tree in (old, new))
    return [(before | after)[key] for key in before.keys() ^ after.keys()]


def _is_reshaped(old: ast.ClassDef, new: ast.ClassDef) -> bool:
    """Any of a class's methods may depend on its attributes, bases and decorators."""
    return bool(_loose_changes(old, new)) or _head(old) != _head(new)


def _moved_strings(old: ast.Module, new: ast.Module) -> set[str]:
    before, after = ([text for each in _loose(tree) for text in strings_in(each)] for tree in (old, new))
    codes = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return {text for kind, a, b, c, d in codes if kind != "equal" for text in (*before[a:b], *after[c:d])}


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_set(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Store)
