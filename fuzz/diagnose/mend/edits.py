"""Turns a rewrite into an edit of the user's own files. The files themselves are only read."""

import ast
import difflib
import re
import tokenize
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fuzz.case.remedy import Change
from fuzz.diagnose.mend.inlining import NotEditable, call_in_place
from fuzz.diagnose.mend.script import Seen, comment
from fuzz.eager.places import line_of, short_path
from fuzz.remedies.calls import IMPORTS
from fuzz.remedies.functions import SeenCall, alone, names_in
from fuzz.remedies.modes import Rewrite
from fuzz.remedies.source import wrapped


@dataclass
class _File:
    path: str
    text: str
    replaced: dict[tuple[int, ...], str] = field(default_factory=dict)  # by position
    functions: list[str] = field(default_factory=list)

    def edited(self) -> str:
        """With the new functions and the imports that the edits need after the file's own first imports."""
        lines, tree = self.text.split("\n"), ast.parse(self.text)
        for (first, last, start, end), new in sorted(self.replaced.items(), reverse=True):
            before, after = lines[first - 1].encode()[:start].decode(), lines[last - 1].encode()[end:].decode()
            lines[first - 1 : last] = [before + new + after]
        imported = {
            alias.asname or alias.name.partition(".")[0] for node in _head(tree) for alias in getattr(node, "names", ())
        }
        used = names_in("\n".join([*self.replaced.values(), *self.functions]))
        missing = [IMPORTS[name] for name in IMPORTS if name in used - imported]
        top = min((node.lineno - 1 for node in _head(tree) if isinstance(node, ast.Import)), default=None)
        early = [line for line in missing if top is not None and "torch" not in line]
        added = [line for line in missing if line not in early]
        added += [f"\n\n{wrapped(function)}" for function in self.functions]
        end = max((node.end_lineno or 0 for node in _head(tree)), default=0)
        return "\n".join([*lines[: top or 0], *early, *lines[top or 0 : end], *added, *lines[end:]])


def _head(tree: ast.Module) -> list[ast.stmt]:
    """The docstring and the imports with which a file starts."""
    is_code = [not isinstance(node, (ast.Import, ast.ImportFrom)) for node in tree.body]
    is_code[:1] = [is_code[0] and ast.get_docstring(tree) is None]
    return tree.body[: [*is_code, True].index(True)]


@dataclass(frozen=True)
class Edits:
    changes: list[Change]  # those that the edits stand for
    texts: dict[str, str]  # each edited file's new text, by its path
    diff: str


def edits_for(seen: Seen, places: Mapping[Change, Sequence[str]], notes: Mapping[Change, str]) -> Edits | None:
    """The edits of each change in `places` whose guilty calls the user's own code makes. None if there is none."""
    files, changes = dict[str, _File](), list[Change]()
    for change, remedy in seen:
        lines = set(map(line_of, places.get(change, ())))
        if not isinstance(remedy, Rewrite):
            continue
        by_site: dict[tuple[str, tuple[int, ...]], list[SeenCall]] = {}
        for item in remedy.seen or ():
            if item.site and _lines_of(item) & lines:
                by_site.setdefault((item.site.path, item.site.position), []).append(item)
        by_site = {site: calls for site, calls in by_site.items() if any(item.body for item in calls)}
        trial = {
            path: _File(path, file.text, dict(file.replaced), list(file.functions)) for path, file in files.items()
        }
        try:
            for (path, position), calls in by_site.items():
                _edit(trial.setdefault(path, _read(path)), position, calls, remedy, notes.get(change, ""))
        except NotEditable:
            continue
        if by_site:
            files, changes = trial, [*changes, change]
    texts = {path: file.edited() for path, file in files.items()}
    diff = "".join(_diff(path, files[path].text, text) for path, text in texts.items())
    return Edits(changes, texts, diff.rstrip("\n")) if changes else None


def _lines_of(item: SeenCall) -> set[str]:
    first, last = item.site.position[:2]
    return {f"{short_path(item.site.path)}:{line}" for line in range(first, last + 1)}


def _read(path: str) -> _File:
    with tokenize.open(path) as file:
        return _File(path, file.read())


def _edit(file: _File, position: tuple[int, ...], calls: Sequence[SeenCall], remedy: Rewrite, note: str) -> None:
    """Writes the rewrite in the place of the call if it fits in an expression, and else adds it as a function."""
    ends = (position[1], position[3])
    parents = {child: node for node in ast.walk(ast.parse(file.text)) for child in ast.iter_child_nodes(node)}
    nodes = [node for node in parents if isinstance(node, (ast.Call, ast.BinOp, ast.Compare, ast.UnaryOp))]
    found = [node for node in nodes if (node.end_lineno, node.end_col_offset) == ends]
    node = next((node for node in found if (node.lineno, node.col_offset) == (position[0], position[2])), None)
    node = node or next((node for node in reversed(found) if isinstance(node, ast.Call)), None)  # a chained method
    if node is None or len({item.body for item in calls}) > 1 or "InOrdinaryOps" in calls[0].body:
        raise NotEditable
    span = (node.lineno, node.end_lineno or 0, node.col_offset, node.end_col_offset or 0)
    if any((a, c) < (span[1], span[3]) and (span[0], span[2]) < (b, d) for a, b, c, d in file.replaced):
        raise NotEditable  # one call is an argument of the other
    name = remedy.name
    while re.search(rf"\b{name}\b", file.text) or any(
        f"def {name}(" in text and not text.endswith(alone(name, calls, asserting=True)) for text in file.functions
    ):
        name += "_"
    function = alone(name, calls, asserting=True)
    file.replaced[span], needs_function = call_in_place(node, parents[node], calls, function)
    if needs_function and not any(text.endswith(function) for text in file.functions):
        file.functions.append(comment(note) + function)


def _diff(path: str, old: str, new: str) -> str:
    before, after = (text.removesuffix("\n").split("\n") for text in (old, new))
    lines = difflib.unified_diff(before, after, short_path(path), short_path(path), lineterm="", n=2)
    return "".join(f"{line}\n" for line in lines)
