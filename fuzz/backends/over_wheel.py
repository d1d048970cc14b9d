"""In a worker: imports a package's Python from a checkout, and all else from the wheel. Standard library only."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType

#: The package's name, `os.pathsep`, and the folder of the checkout that has its modules.
VARIABLE = "FUZZ_CHECKOUT"


class _Loader(SourceFileLoader):
    """The module has the wheel's `__file__`, so it finds the data and the libraries that a build puts beside it."""

    def __init__(self, name: str, in_wheel: Path, source: Path) -> None:
        super().__init__(name, str(in_wheel))
        self._source = SourceFileLoader(name, str(source))

    def get_code(self, fullname: str) -> CodeType | None:
        return self._source.get_code(fullname)

    def get_source(self, fullname: str) -> str | None:
        return self._source.get_source(fullname)


class _Finder:
    def __init__(self, checkout: Path, wheel: Path) -> None:
        self._checkout, self._wheel = checkout, wheel

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package != self._checkout.name:
            return None
        for file in [Path(*parts, "__init__.py"), *([Path(*parts[:-1], f"{parts[-1]}.py")] if parts else [])]:
            if (self._checkout / file).is_file():
                loader = _Loader(name, self._wheel / file, self._checkout / file)
                folders = [str(root / file.parent) for root in (self._wheel, self._checkout)]
                inside = folders if file.name == "__init__.py" else None
                return importlib.util.spec_from_file_location(
                    name, loader.path, loader=loader, submodule_search_locations=inside
                )
        return None


def import_over_wheel() -> None:
    """Does nothing unless the launch names a checkout."""
    package, _, folder = os.environ.get(VARIABLE, "").partition(os.pathsep)
    if not package or not (wheel := importlib.util.find_spec(package)):
        return
    link = Path(tempfile.mkdtemp(), package)  # whatever the checkout is called, tracebacks then name the package
    link.symlink_to(folder)
    sys.meta_path.insert(0, _Finder(link, Path(next(iter(wheel.submodule_search_locations or ())))))
    sys.path.append(str(link.parent))
