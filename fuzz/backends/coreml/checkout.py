"""Imports coremltools from a checkout, if the launch names one. Only native modules come from the wheel."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path

VARIABLE = "FUZZ_COREML_CHECKOUT"


class _NativeModules:
    """Finds the wheel's top-level native modules, which a checkout that is not built lacks, and nothing else."""

    def __init__(self, wheel: ModuleSpec) -> None:
        self._wheel = wheel

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.rpartition(".")[0] != self._wheel.name:
            return None
        spec = PathFinder.find_spec(name, self._wheel.submodule_search_locations)
        return spec if spec and isinstance(spec.loader, ExtensionFileLoader) else None


def import_checkout() -> None:
    wheel = importlib.util.find_spec("coremltools")
    if VARIABLE not in os.environ or wheel is None:
        return
    package = Path(os.environ[VARIABLE], "coremltools")
    spec = importlib.util.spec_from_file_location(
        wheel.name, package / "__init__.py", submodule_search_locations=[str(package)]
    )
    assert spec is not None and spec.loader is not None
    sys.meta_path.append(_NativeModules(wheel))
    sys.path.append(str(package.parent))  # so that tracebacks are cut to the package
    sys.modules[wheel.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[wheel.name])
