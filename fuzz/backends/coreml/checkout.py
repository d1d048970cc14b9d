"""Imports coremltools from a checkout, if the launch names one. What it has not built comes from the wheel."""

import importlib.util
import os
import sys
from pathlib import Path

VARIABLE = "FUZZ_COREML_CHECKOUT"


def import_checkout() -> None:
    wheel = importlib.util.find_spec("coremltools")
    if VARIABLE not in os.environ or wheel is None:
        return
    package = Path(os.environ[VARIABLE], "coremltools")
    folders = [str(package), *(wheel.submodule_search_locations or ())]
    spec = importlib.util.spec_from_file_location(
        wheel.name, package / "__init__.py", submodule_search_locations=folders
    )
    assert spec is not None and spec.loader is not None
    sys.path.append(str(package.parent))  # so that tracebacks are cut to the package
    sys.modules[wheel.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[wheel.name])
