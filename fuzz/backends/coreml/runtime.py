"""Runs a converted model on Apple's runtime. Written from coremltools' source and reports: it has not run on a Mac.

Numbers in comments are issues in apple/coremltools.
"""

import contextlib
import errno
import functools
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import coremltools as ct
import numpy as np

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.features import as_array, as_feature, class_labels
from fuzz.backends.coreml.mil.registry import Array
from fuzz.backends.coreml.targets import FIRST_MACOS, loadable_targets

# An NSError's `userInfo` is printed as a property list, whose strings are quoted unless they are one word.
_DESCRIPTION = re.compile(r'NSLocalizedDescription = (?:"((?:[^"\\]|\\.)*)"|(\w+));', re.DOTALL)
_ESCAPE = re.compile(r"\\(U[0-9a-fA-F]{4}|.)", re.DOTALL)
# Messages for a full disk: from issues 2549 and 882, the C library and Foundation.
_NO_ROOM = re.compile("Failed to create a working directory|couldn.t be saved|No space left on device|out of space")

# Core ML lets go of its inputs later, on its own queue, and corrupts the heap if it held the last reference (2827,
# 2829). Nothing says when that is done, so they are kept until the worker ends.
_fed: list[dict[str, Any]] = []
_open: set["LoadedModel"] = set()


class Refused(Exception):
    """The runtime would not load or run the model. `__cause__` is what coremltools raised."""


class Unavailable(Exception):
    """This machine cannot say what the model gives. Never a finding."""


class LoadedModel:
    """One loaded copy of a model, with one state that its calls share. The model given is left as it was."""

    def __init__(self, model: Any, compute_units: Any = ct.ComputeUnit.CPU_ONLY) -> None:
        spec = model._spec
        if _is_too_new(spec):
            raise Unavailable("this macOS is older than the model's deployment target")
        function = getattr(model, "function_name", None)
        functions = {entry.name: entry for entry in getattr(spec.description, "functions", ())}
        self._described = functions.get(function, spec.description)
        self._labels = functools.partial(class_labels, spec, function or "main")
        self._declared = _declared_shapes(model)
        self._model: Any = None
        self._state: Any = None
        _open.add(self)
        try:
            self._load(model, compute_units, {"function_name": function} if functions else {})
        except BaseException:
            self.close()
            raise

    def _load(self, model: Any, compute_units: Any, options: dict[str, Any]) -> None:
        with _sorted_errors(), warnings.catch_warnings(action="ignore"):
            _private_home()
            self._model = ct.models.MLModel(
                model._spec, weights_dir=model.weights_dir, compute_units=compute_units, **options
            )
            if self._model.__proxy__ is None:  # coremltools stores a failure to load instead of raising it
                raise self._model._framework_error or Unavailable("coremltools cannot use the Core ML framework here")
            if getattr(self._described, "state", ()):
                self._state = self._model.make_state()

    def call(self, feed: Mapping[str, Any]) -> list[Array]:
        """Takes and gives what `mil.evaluate` does, and PIL images too. Shapes are the runtime's own.

        An 8-bit image that comes out has been rounded and clipped to 0..255.
        """
        features = {entry.name: as_feature(feed[entry.name], entry) for entry in self._described.input}
        for name, feature in features.items():
            if feature is None:
                raise Unavailable(f"the image {name} can hold only whole numbers from 0 to 255")
        _fed.append(features)
        with _sorted_errors():
            results = self._model.predict(features, *([] if self._state is None else [self._state]))
        described = {entry.name: entry for entry in self._described.output}
        if self._declared is None:
            return [as_array(results[name], entry) for name, entry in described.items()]
        outputs = []
        for name, shape in self._declared:
            if name in described:
                value = as_array(results[name], described[name])
                outputs.append(
                    value.reshape(()) if not shape and value.shape == (1,) else value
                )  # Core ML has no rank 0
            else:
                probabilities = results[self._described.predictedProbabilitiesName]
                value = np.array([probabilities[label] for label in self._labels()])
                outputs.append(value.reshape([size if isinstance(size, int) else 1 for size in shape[:-1]] + [-1]))
        return outputs

    def states(self) -> dict[str, Array]:
        """A copy of each state, by name."""
        if self._state is None:
            return {}
        if not hasattr(self._state, "read_state"):
            raise Unavailable(f"coremltools {ct.__version__} cannot read a model's state")
        with _sorted_errors():
            return {state.name: as_array(self._state.read_state(state.name), state) for state in self._described.state}

    def write_state(self, name: str, values: Array) -> None:
        if not hasattr(self._state, "write_state"):
            raise Unavailable(f"coremltools {ct.__version__} cannot write a state's first values")
        _fed.append({name: np.array(values, np.float32, order="C")})
        with _sorted_errors():
            self._state.write_state(name, _fed[-1][name])

    def close(self) -> None:
        """Removes what was compiled. The runtime's proxy does so only when collected, and never its cache (2108)."""
        model, self._model, self._state = self._model, None, None
        folders = [model.package_path] if model and model.package_path else []
        if model and model.__proxy__ is not None:
            folders.append(model.get_compiled_model_path())
            model.__proxy__ = None
        _open.discard(self)
        if not _open and _private_home.cache_info().currsize:
            folders += Path(_private_home().name).glob("Library/Caches/*")
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def message_of(error: BaseException) -> str:
    """The description in an NSError's dictionary, whose first line is only a brace; else the whole message."""
    found = _DESCRIPTION.search(str(error))
    if found is None:
        return str(error).strip()

    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else {"n": "\n", "t": "\t"}.get(escape[1], escape[1])

    return found[2] or _ESCAPE.sub(unescaped, found[1])


@contextlib.contextmanager
def _sorted_errors() -> Iterator[None]:
    """The runtime's failures all arrive as `RuntimeError`. Any other type comes from our own call."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        if _NO_ROOM.search(str(error)) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable(f"Core ML has no room on the disk: {message_of(error)}") from error
        if isinstance(error, OSError):
            raise
        raise Refused(message_of(error)) from error


@functools.cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """Core ML caches each model under ~/Library/Caches/python, among those of the user's own programs (2507).

    Core Foundation takes the home folder from this variable, so this process gets a cache that it may empty.
    """
    home = tempfile.TemporaryDirectory(prefix="coreml-home-", ignore_cleanup_errors=True)
    Path(home.name, "Library/Caches").mkdir(parents=True)
    os.environ["CFFIXED_USER_HOME"] = home.name
    return home


def _is_too_new(spec: Any) -> bool:
    beyond = (getattr(ct.target, name, None) for name in FIRST_MACOS.keys() - loadable_targets())
    return any(target is not None and spec.specificationVersion >= target for target in beyond)


def _declared_shapes(model: Any) -> list[tuple[str, tuple[Any, ...]]] | None:
    """The outputs as the evaluator has them, if it can read the model."""
    try:
        return [(output.name, output.shape) for output in mil.load(model).functions["main"].outputs]
    except (mil.NotCovered, mil.InvalidProgram):
        return None
