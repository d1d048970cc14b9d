"""Hands a module that lives in the caller's process to a runner, through a file."""

import importlib.machinery
import io
import marshal
import pickle
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle

from fuzz.case.model import CaseError


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle would drop the file name, and so the user's line
            return marshal.loads, (marshal.dumps(value),)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, (torch.jit.ScriptModule, torch.export.ExportedProgram)):
            saver = torch.jit if isinstance(value, torch.jit.ScriptModule) else torch.export
            saver.save(value, file := io.BytesIO())
            return saver.load, (io.BytesIO(file.getvalue()),)
        # A library's class that was defined inside a function, like coremltools' dtypes, must keep its identity.
        if isinstance(value, type) and "<locals>" in value.__qualname__ and _can_be_imported(value.__module__):
            home = sys.modules[value.__module__]
            if name := next((name for name, member in vars(home).items() if member is value), None):
                return getattr, (home, name)
        return super().reducer_override(value)


def write_live(path: Path, built: tuple[Any, ...]) -> None:
    """Code that another process could not import, such as a test's or a notebook's, goes into the file."""
    registered = cloudpickle.list_registry_pickle_by_value()
    local = [module for name, module in list(sys.modules.items()) if name not in registered and _is_local(name, module)]
    try:
        for module in local:
            cloudpickle.register_pickle_by_value(module)
        with path.open("wb") as file:
            pickle.dump(sys.path, file)
            _Pickler(file).dump(built)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise CaseError(f"it cannot be pickled ({error}); give fuzz.reduce a function that builds it") from None
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)


def _is_local(name: str, module: object) -> bool:
    """Whether this is a module of the user's that another process could not import."""
    if type(module) is not types.ModuleType or module.__name__ != name or name.partition(".")[0] == "fuzz":
        return False
    file = vars(module).get("__file__") or ""
    return (
        Path(file).is_absolute() and not file.startswith((sys.prefix, sys.base_prefix)) and not _can_be_imported(name)
    )


def _can_be_imported(name: str) -> bool:
    return name != "__main__" and importlib.machinery.PathFinder.find_spec(name.partition(".")[0]) is not None
