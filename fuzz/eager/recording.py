"""Records a model as a case by running it, with the user's own line for each step.

The ops are seen before dispatch, as `torch.export` sees them, but on real tensors: control flow that depends on
values is followed, not refused.
"""

import contextlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import PROFILER_OPS, Case, CaseError, Step, Tensor
from fuzz.eager.arrays import dtype_name, leaf, spell
from fuzz.eager.models import FlatModule
from fuzz.eager.operators import find_operator
from fuzz.eager.run import run_case
from fuzz.eager.spying import spying

_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent.parent), "<")
_IGNORED_ARGUMENTS = ("pin_memory", "device", "layout")  # the same in every case


@dataclass(frozen=True)
class Recording:
    case: Case
    places: dict[str, str]
    notes: list[str]


def record_model(module: FlatModule) -> Recording:
    inputs = module.example_inputs()
    recorder = _Recorder(module, inputs)
    try:
        with recorder.following(module), spying(recorder.record):
            outputs = module(*inputs)
    except CaseError:
        raise
    except Exception as error:
        raise CaseError(f"the model fails on eager PyTorch: {type(error).__name__}: {error}") from None
    if not outputs:
        raise CaseError("the model returns no tensor")
    case = Case(recorder.tensors, recorder.steps, [recorder.name_of(each) for each in outputs])
    notes = list(dict.fromkeys(recorder.notes))
    if module.training and any(step.name in ("dropout", "batch_norm") for step in case.steps):
        notes.append("the model is in training mode; call .eval() on it unless that is meant")
    run_case(case)
    return Recording(case, recorder.places, notes)


class _Recorder:
    def __init__(self, module: FlatModule, inputs: tuple[torch.Tensor, ...]) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.steps: list[Step] = []
        self.places: dict[str, str] = {}
        self.notes: list[str] = []
        self._names: dict[int, tuple[str, Any]] = {}  # holding a value keeps its id from being reused
        self._modules: list[str] = []
        self._gradients = any(each.requires_grad for each in inputs)
        for index, tensor in enumerate(inputs):
            self._add_leaf(f"x{index}", tensor, "input")

    @contextlib.contextmanager
    def following(self, module: FlatModule) -> Iterator[None]:
        """Keeps track of which of the model's modules is running."""
        with contextlib.ExitStack() as hooks:
            for name, each in module.model.named_modules():
                label = f"{name}: {type(each).__name__}" if name else type(each).__name__
                hooks.enter_context(each.register_forward_pre_hook(lambda *_, it=label: self._modules.append(it)))
                hooks.enter_context(each.register_forward_hook(lambda *_: self._modules.pop() and None))
            yield

    def record(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        op = str(func)
        if not op.startswith("aten.") and op not in PROFILER_OPS:
            self.notes.append(f"{op} is not an ATen op, so its results were recorded as constants")
            return func(*args, **kwargs)
        written = self._write(list(args)), {k: self._write(v) for k, v in kwargs.items() if k not in _IGNORED_ARGUMENTS}
        result = func(*args, **kwargs)
        results = list(result) if isinstance(result, (list, tuple)) else [] if result is None else [result]
        if op not in PROFILER_OPS and not (results and all(isinstance(each, torch.Tensor) for each in results)):
            if results:
                self.notes.append(f"a value read with {op} at {self._place()} is fixed at what it was for these inputs")
            return result
        find_operator(op)
        names = [f"t{len(self.steps)}" + f"_{i}" * (len(results) > 1) for i in range(len(results))]
        self._names.update((id(each), (name, each)) for name, each in zip(names, results, strict=True))
        self.steps.append(Step(names[0] if result is not None and results[0] is result else names, op, *written))
        self.places.update(dict.fromkeys(names, self._place()))
        return result

    def name_of(self, tensor: torch.Tensor) -> str:
        if id(tensor) not in self._names:
            self._add_leaf(f"c{len(self.tensors)}", tensor, "constant")
        return self._names[id(tensor)][0]

    def _add_leaf(self, name: str, tensor: torch.Tensor, role: str) -> None:
        if dtype_name(tensor.dtype) not in DTYPES:
            raise CaseError(f"the model has a {dtype_name(tensor.dtype)} tensor, which a case cannot hold")
        self._names[id(tensor)] = name, tensor
        with torch._C._DisableTorchDispatch():
            self.tensors[name] = replace(leaf(tensor, role), requires_grad=self._gradients and tensor.requires_grad)

    def _write(self, argument: Any) -> Any:
        if isinstance(argument, (list, tuple)):
            return [self._write(each) for each in argument]
        if isinstance(argument, torch.Tensor):
            return f"%{self.name_of(argument)}"
        if isinstance(argument, torch.ScriptObject):  # a profiler's marker, which comes back as another object
            opened = [step for step in self.steps if step.op in PROFILER_OPS]
            closed = {name for step in opened for name in step.operands}
            return f"%{[name for step in opened for name in step.outs if name not in closed][-1]}"
        if isinstance(argument, (torch.dtype, torch.layout, torch.memory_format, torch.device)):
            return str(argument)
        return None if isinstance(argument, torch.Generator) else spell(argument)

    def _place(self) -> str:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_filename.startswith(
            (*_NOT_THE_USERS, sysconfig.get_path("stdlib") + "/contextlib")
        ):
            frame = frame.f_back
        module = f"({self._modules[-1]})" if self._modules else ""
        if frame is None:
            return module.strip("()")
        path = frame.f_code.co_filename
        path = path.partition("site-packages/")[2] or min(path, os.path.relpath(path), key=len)
        return f"{path}:{frame.f_lineno} {module}".strip()
