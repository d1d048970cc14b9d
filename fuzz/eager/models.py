"""Loads a user's model. Every kind of file is code, so this runs only in a child process."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fuzz.case.model import CaseError
from fuzz.eager.capturing import Flat, call_with
from fuzz.eager.live import SUFFIX, read_live
from fuzz.eager.strides import copy_of
from fuzz.eager.structures import leaves_of
from fuzz.eager.traces import remembering_traces

#: Keys of ours among the converter's arguments: a function to run after conversion, an already converted model, and
#: further inputs to check.
AFTER, PACKAGE, EXAMPLES = "after", "package", "examples"


class FlatModule(Flat):
    """The user's module, taking and returning flat tuples of tensors."""

    def __init__(self, model: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(model, args, kwargs)
        #: Takes the inputs of a run, and returns a context manager in which that run happens.
        self.around_each_run: Callable[[Sequence[torch.Tensor]], Any] = contextlib.nullcontext

    @property
    def wrapped(self) -> torch.nn.Module:
        module: torch.nn.Module = self.call.model
        return module

    def example_inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(copy_of(tensor).requires_grad_(tensor.requires_grad) for tensor in self.call.tensors.values())

    def arguments(self, tensors: Sequence[torch.Tensor] | None = None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The args and kwargs with which the user's module takes these tensors, or the example's."""
        return self.call.arguments(self.example_inputs() if tensors is None else tensors)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args, kwargs = self.arguments(inputs)
        with self.around_each_run(inputs):
            outputs = self.wrapped(*args, **kwargs)
        return self.call.flat_outputs(outputs, inputs)

    def to_capture(self, method: str, tensors: Sequence[torch.Tensor]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        if self.around_each_run is not contextlib.nullcontext:  # only the wrapper runs it
            return self, tuple(tensors), {}
        return super().to_capture(method, tensors)


@dataclass(frozen=True)
class Model:
    module: FlatModule
    settings: dict[str, Any]  # the user's own keyword arguments for the converter, with `AFTER` and `PACKAGE`
    captured: Any = None  # the user's own ScriptModule or ExportedProgram, which is converted as it is
    examples: Sequence[tuple[torch.Tensor, ...]] = ()  # the user's further inputs, each like `example_inputs()`
    returned: Sequence[Any] = ()  # by the user's function


@functools.lru_cache(maxsize=2)  # a model with and without remedies; some cannot be built twice in one process
def load_model(target: str) -> Model:
    """Loads `FILE.py:FUNCTION`, `FILE.pt2` or a live module's file. Forked workers inherit the cached result.

    The seed is fixed so that every process gets the same random weights.
    """
    torch.manual_seed(0)
    if target.endswith(".pt2"):
        try:
            built: Any = (torch.export.load(target), None)
        except Exception as error:
            raise CaseError(f"not a program saved by torch.export.save ({type(error).__name__})") from None
    elif target.endswith(SUFFIX):
        built = read_live(Path(target))
    else:
        path, _, function = target.rpartition(":")
        with remembering_traces():
            built = _call_builder(Path(path), function)
    torch.set_num_threads(1)  # overrides the user's file, since forking is unsafe with torch's thread pool
    return _model_from(built)


def _model_from(built: Any) -> Model:
    kinds = (torch.nn.Module, torch.export.ExportedProgram)
    if not (isinstance(built, (tuple, list)) and len(built) in (2, 3, 4) and isinstance(built[0], kinds)):
        raise CaseError("the function must return (module, inputs) or (module, inputs, converter arguments)")
    parts: list[Any] = [*built, None, None]
    given, inputs, settings, last = parts[:4]
    inputs = (inputs,) if isinstance(inputs, torch.Tensor) else inputs
    if not isinstance(settings or {}, dict):
        raise CaseError("the converter's arguments must be a dict")
    settings = dict(settings or {}) | ({} if last is None else {AFTER if callable(last) else PACKAGE: last})
    if settings.get(AFTER) is not None and not callable(settings[AFTER]):
        raise CaseError(f'"{AFTER}" must be a function that takes the converted model and returns the final one')
    if settings.get(PACKAGE) is not None:
        settings[PACKAGE] = os.path.abspath(settings[PACKAGE])
    further, module = settings.pop(EXAMPLES, None), given
    if isinstance(given, torch.export.ExportedProgram):
        if inputs is None and given.example_inputs is None:
            raise CaseError("the program was saved without its example inputs")
        module = given.module()
        module.training = False
    is_saved = inputs is None and module is not given
    args, kwargs = given.example_inputs if is_saved else _arguments(inputs, settings)
    captured = given if isinstance(given, (torch.jit.ScriptModule, torch.export.ExportedProgram)) else None
    flat = FlatModule(module, args, kwargs)
    if arrays := [path for path, leaf in flat.call.leaves.items() if isinstance(leaf, np.ndarray)]:
        raise CaseError(
            f"the input {flat.call.names_of(arrays)[0]} is a NumPy array, which a converted model would keep as a "
            "constant; make it a tensor, or keep it in the module if it never changes"
        )
    return Model(flat, settings, captured, _examples(further, args, kwargs), built)


def _examples(further: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[torch.Tensor, ...]]:
    """Each further example's tensors. All else in it is a constant of the conversion, so it must match the first's."""
    if not isinstance(further, (list, tuple, type(None))):
        raise CaseError(f'"{EXAMPLES}" must be a list, in which each item is like the example inputs')
    first = leaves_of((args, kwargs))
    examples = []
    for index, example in enumerate(further or ()):
        name = f"{EXAMPLES}[{index}]"
        if not isinstance(example, (torch.Tensor, tuple, list)) and not hasattr(example, "keys"):
            raise CaseError(f"{name} must be a tensor, a tuple or a dict")
        own_args, named = _arguments((example,) if isinstance(example, torch.Tensor) else example, {})
        by_path = leaves_of((own_args, named))
        if by_path.keys() != first.keys():
            raise CaseError(f"{name} does not have the same arguments as the example inputs")
        leaves = [by_path[path] for path in first]
        for old, new in zip(first.values(), leaves, strict=True):
            if isinstance(old, torch.Tensor) and getattr(new, "dtype", None) != old.dtype:
                raise CaseError(
                    f"{name} has {getattr(new, 'dtype', repr(new))} where the example inputs have {old.dtype}"
                )
            if not isinstance(old, torch.Tensor) and (isinstance(new, torch.Tensor) or new != old):
                raise CaseError(f"{name} has {new!r} where the example inputs have {old!r}; only tensors can differ")
        examples.append(tuple(leaf for leaf in leaves if isinstance(leaf, torch.Tensor)))
    return examples


def _arguments(inputs: Any, settings: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(inputs, (tuple, list)) and not hasattr(inputs, "keys"):
        raise CaseError("the example inputs must be a tensor, a tuple or a dict")
    return call_with(inputs, settings)


def _call_builder(path: Path, function: str) -> Any:
    spec = importlib.util.spec_from_file_location(f"_model_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
        if not callable(getattr(module, function, None)):
            raise CaseError(f'it has no function "{function}"')
        return getattr(module, function)()
    except CaseError:
        raise
    except (Exception, SystemExit) as error:
        raise CaseError(f"building the model raised {type(error).__name__}: {error}") from None


def run_on_eager(module: FlatModule, inputs: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """Calls the model as its user does, with nothing watching."""
    try:
        return module(*inputs)
    except CaseError:
        raise
    except Exception as error:
        raise CaseError(f"the model fails on eager PyTorch: {type(error).__name__}: {error}") from None
