"""A Python backend's source as text: its functions, and which of them are registered as passes or for ops.

Nothing is imported from it, so the driver may read it, even in a checkout that does not import. Standard library only.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fuzz.backends.spec import BackendError

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_NATIVE = (".c", ".cc", ".cpp", ".h", ".hpp", ".m", ".mm")
_DATA = (".yaml", ".fbs")  # tables of kernels and schemas, from which code is generated
_TESTS = re.compile(r"(^|/)(tests?/|test_[^/]*$|conftest\.py$)")


@dataclass(frozen=True)
class Library:
    root: Path  # the folder that holds the package
    package: str
    is_checkout: bool  # if so, a folder with another version of the package is also a valid `Spec.release`
    pass_decorator: str = ""  # it registers a class or a function as the graph pass of that name
    lowering_decorator: str = ""  # it registers a function for the op of that name, and for those that it lists
    flat: tuple[str, ...] = ()  # if the root is itself the package: the files and folders in it that a release needs

    @property
    def paths(self) -> tuple[str, ...]:
        """From the root. Together they are a version of the package."""
        return self.flat or (self.package,)

    def file_of(self, path: str) -> str:
        """A path from the root as a traceback has it, which starts with the package's name."""
        return f"{self.package}/{path}" if path.partition("/")[0] in self.flat else path

    def holds(self, file: str) -> bool:
        """Whether a file, named as in a traceback, is code that a case might run."""
        return file.startswith(f"{self.package}/") and file.endswith(".py") and not _TESTS.search(file)

    def needs_a_build(self, path: str) -> bool:
        """Whether the wheel's version of this file is what runs. The path is from the root."""
        is_data = path.partition("/")[0] in self.flat and path.endswith(_DATA)
        return (is_data or path.endswith(_NATIVE)) and not _TESTS.search(path)

    def passes(self) -> set[str]:
        files = (path.relative_to(self.root).as_posix() for path in (self.root / self.package).rglob("*.py"))
        sources = {file: (self.root / file).read_bytes() for file in files if self.pass_decorator and self.holds(file)}
        trees = (parsed(text, file) for file, text in sources.items() if self.pass_decorator.encode() in text)
        return {definition.name for tree in trees for definition in definitions(tree) if self.is_pass(definition)}

    def lines_of(self, file: str, name: str) -> tuple[int, int] | None:
        """The first and last line of a top-level function or class. None if there is none, or several."""
        path = self.root / (file.removeprefix(f"{self.package}/") if self.flat else file)
        tree = parsed(path.read_bytes() if path.is_file() else b"", file)
        found = [definition for definition in definitions(tree) if definition.name == name]
        return (found[0].lineno, found[0].end_lineno or found[0].lineno) if len(found) == 1 else None

    def is_pass(self, definition: Definition) -> bool:
        return any(_decorations(definition, self.pass_decorator))

    def ops_of(self, definition: Definition) -> set[str]:
        """The names under which it is registered as a lowering, without their overloads."""
        decorators = list(_decorations(definition, self.lowering_decorator))
        if not decorators:
            return set()
        names = [definition.name, *(text for decorator in decorators for text in strings_in(decorator))]
        return {name.partition(".")[0] for name in names}


def parsed(source: bytes, file: str) -> ast.Module:
    try:
        return ast.parse(source, file)
    except (SyntaxError, ValueError) as error:
        raise BackendError(f"{file} is not valid Python: {error}") from None


def definitions(tree: ast.Module | ast.ClassDef) -> list[Definition]:
    return [node for node in tree.body if isinstance(node, Definition)]


def strings_in(node: ast.AST) -> list[str]:
    constants = (child.value for child in ast.walk(node) if isinstance(child, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _decorations(definition: Definition, name: str) -> Iterator[ast.expr]:
    for decorator in definition.decorator_list:
        if ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator).rpartition(".")[2] == name:
            yield decorator
