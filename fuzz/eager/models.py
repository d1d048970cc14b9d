"""Loads a user's model. Both kinds of file are code, so this runs only in a child process."""

import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from fuzz.case.model import CaseError


class FlatModule(torch.nn.Module):
    """The user's module, taking and returning flat tuples of tensors, as a converter needs."""

    def __init__(self, model: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        self.training = model.training
        self.leaves, self.layout = tree_flatten((args, kwargs))

    def example_inputs(self) -> tuple[torch.Tensor, ...]:
        tensors = (each for each in self.leaves if isinstance(each, torch.Tensor))
        return tuple(each.detach().clone().requires_grad_(each.requires_grad) for each in tensors)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(inputs)
        leaves = [next(given) if isinstance(each, torch.Tensor) else each for each in self.leaves]
        args, kwargs = tree_unflatten(leaves, self.layout)
        return tuple(each for each in tree_leaves(self.model(*args, **kwargs)) if isinstance(each, torch.Tensor))


@dataclass(frozen=True)
class Model:
    module: FlatModule
    settings: dict[str, Any]  # the user's own keyword arguments for the converter


def load_model(target: str) -> Model:
    """`target` is `FILE.py:FUNCTION` or `FILE.pt2`. Equal seeds give every process the same random weights."""
    torch.manual_seed(0)
    if target.endswith(".pt2"):
        try:
            program = torch.export.load(target)
        except Exception as error:
            raise CaseError(f"not a program saved by torch.export.save ({type(error).__name__})") from None
        if program.example_inputs is None:
            raise CaseError("the program was saved without its example inputs")
        module = program.module(check_guards=False)
        module.training = False
        return Model(FlatModule(module, *program.example_inputs), {})
    path, _, function = target.rpartition(":")
    built = _call(Path(path), function)
    if not (isinstance(built, (tuple, list)) and len(built) in (2, 3) and isinstance(built[0], torch.nn.Module)):
        raise CaseError(f"{function}() must return (module, inputs) or (module, inputs, converter arguments)")
    inputs = (built[1],) if isinstance(built[1], torch.Tensor) else built[1]
    settings = (built[2] if len(built) == 3 else None) or {}
    if not isinstance(inputs, (tuple, list, dict)) or not isinstance(settings, dict):
        raise CaseError(f"{function}() must give its inputs as a tuple or a dict, and converter arguments as a dict")
    args, kwargs = ((), inputs) if isinstance(inputs, dict) else (tuple(inputs), {})
    return Model(FlatModule(built[0], args, kwargs), settings)


def _call(path: Path, function: str) -> Any:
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
