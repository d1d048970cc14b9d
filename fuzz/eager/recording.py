"""Records a model as a case by running it, with the user's own line for each step.

Ops are seen before dispatch, as `torch.export` sees them, but on real tensors, so data-dependent control flow is
followed. A recording writes to no leaf tensor other than a state, so it gives the same results on every run.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import PROFILER_OPS, Case, CaseError, Role, Step, Tensor
from fuzz.eager.aliasing import memory_of
from fuzz.eager.arrays import borrowed, dtype_name, encode_number, leaf
from fuzz.eager.bypass import Site, site_of
from fuzz.eager.models import FlatModule
from fuzz.eager.operators import find_operator
from fuzz.eager.places import call_site, users_line
from fuzz.eager.spying import spying, spying_on_factories

_IGNORED_ARGUMENTS = ("pin_memory", "device", "layout")  # the same in every case


@dataclass(frozen=True)
class Recording:
    case: Case
    places: dict[str, str]  # for each step's result: the user's file, line and module
    notes: list[str]  # warnings about behaviour that both the recording and a capture of the model miss
    outputs: list[torch.Tensor]  # the module's outputs, then its states
    lines: dict[str, str] = field(default_factory=dict)  # for each step's result: the user's file and line
    sites: dict[str, Site] = field(default_factory=dict)  # for each step's result: the call that made it
    foreign: dict[str, list[str]] = field(default_factory=dict)  # for each op outside ATen: where it is called
    states: dict[str, str] = field(default_factory=dict)  # for each state of the case: the buffer's name
    forgotten: list[str] = field(default_factory=list)  # buffers that the run changed but that are not states

    @property
    def limits(self) -> list[str]:
        """What goes unchecked when the recording is run instead of the model."""
        foreign = (f"{op} at {places[0]}, which is not an ATen op" for op, places in self.foreign.items())
        return [*self.notes, *foreign]


def state_name(buffer: str) -> str:
    return "state_" + re.sub(r"\W", "_", buffer, flags=re.ASCII)


def record_model(
    module: FlatModule, inputs: Sequence[torch.Tensor] | None = None, states: Sequence[str] = ()
) -> Recording:
    """Records one call, by default on the example inputs. `states` names buffers. The call may change buffers."""
    inputs = (
        module.example_inputs()
        if inputs is None
        else [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in inputs]
    )
    recorder = _Recorder(module, inputs, states)
    try:
        with recorder.tracking_modules(), spying_on_factories(recorder.record_factory), spying(recorder.record):
            outputs = module(*inputs)
    except CaseError:
        raise
    except Exception as error:
        raise CaseError(f"the model fails on eager PyTorch: {type(error).__name__}: {error}") from None
    if not outputs:
        raise CaseError("the model returns no tensor")
    return recorder.finished(outputs)


class _Recorder:
    def __init__(self, module: FlatModule, inputs: Sequence[torch.Tensor], states: Sequence[str]) -> None:
        self._module, self._buffers = module, dict(module.wrapped.named_buffers())
        self._versions = {name: buffer._version for name, buffer in self._buffers.items()}
        self._tensors: dict[str, Tensor] = {}
        self._steps: list[Step] = []
        self._places: dict[str, str] = {}
        self._lines: dict[str, str] = {}
        self._sites: dict[str, Site] = {}
        self._foreign: dict[str, list[str]] = {}
        self._notes: list[str] = []
        self._names: dict[int, tuple[str, Any]] = {}  # holding a value keeps its id from being reused
        self._leaves: dict[int, list[str]] = {}  # leaf names, by `memory_of`
        self._written: dict[str, None] = {}  # an ordered set of the leaves that were written to
        self._modules: list[str] = []
        self._inside = False
        self._gradients = any(tensor.requires_grad for tensor in inputs)
        for index, tensor in enumerate(inputs):
            self._add_leaf(f"x{index}", tensor, Role.INPUT)
        self._states = {state_name(name): name for name in states if name in self._buffers}
        for name, buffer in self._states.items():
            self._add_leaf(name, self._buffers[buffer], Role.STATE)

    @contextlib.contextmanager
    def tracking_modules(self) -> Iterator[None]:
        """Tracks which submodule is running. Scripted modules do not support the hooks, and are not tracked."""
        with contextlib.ExitStack() as hooks:
            for name, module in self._module.wrapped.named_modules():
                if isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(torch.jit.fuser("none"))
                    continue
                label = f"{name}: {type(module).__name__}" if name else type(module).__name__
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda *_, label=label: self._modules.append(label))
                )
                hooks.enter_context(module.register_forward_hook(self._leave_module))
            yield

    def _leave_module(self, *_: Any) -> None:
        self._modules.pop()

    def record_factory(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs) if self._inside else self.record(func, args, kwargs)

    def record(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outer, self._inside = self._inside, True
        try:
            return func(*args, **kwargs) if outer else self._record(func, args, kwargs)
        finally:
            self._inside = outer

    def finished(self, outputs: Sequence[torch.Tensor]) -> Recording:
        names, now = list(map(self._name_of, outputs)), dict(self._module.wrapped.named_buffers())
        for name, buffer in self._states.items():
            if now[buffer] is not self._buffers[buffer]:  # the module assigned a new tensor to the buffer
                self._steps.append(Step(f"{name}_new", "aten.copy_.default", [f"%{name}", self._encode(now[buffer])]))
        copied = [name for name in self._written if name not in self._states]
        tensors = {f"{name}_given" if name in copied else name: tensor for name, tensor in self._tensors.items()}
        steps = [Step(name, "aten.clone.default", [f"%{name}_given"]) for name in copied] + self._steps
        if self._module.training and any(step.name in ("dropout", "batch_norm") for step in steps):
            self._notes.append("the model is in training mode; call .eval() on it unless that is meant")
        changed = (
            name
            for name, buffer in self._buffers.items()
            if now.get(name) is not buffer or buffer._version != self._versions[name]
        )
        forgotten = [name for name in changed if name not in self._states.values()]
        seen = [tensor.detach().clone() for tensor in (*outputs, *(now[buffer] for buffer in self._states.values()))]
        notes = list(dict.fromkeys(self._notes))
        new = {name: f"output{index}" for index, name in reversed(list(enumerate(names))) if name in self._places}
        case = Case(tensors, [step.renamed(new) for step in steps], [new.get(name, name) for name in names])
        by_name: list[dict[str, Any]] = [self._places, self._lines, self._sites]
        places, lines, sites = ({new.get(name, name): value for name, value in table.items()} for table in by_name)
        return Recording(case, places, notes, seen, lines, sites, self._foreign, self._states, forgotten)

    def _record(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        op = str(func)
        if not op.startswith("aten.") and op not in PROFILER_OPS:
            if not op.startswith("prim."):  # TorchScript uses these to read a device or layout
                self._foreign.setdefault(op.rpartition(".")[0], []).append(self._location())
            return func(*args, **kwargs)
        arguments = (
            self._encode(list(args)),
            {k: self._encode(v) for k, v in kwargs.items() if k not in _IGNORED_ARGUMENTS},
        )
        if func._schema.is_mutable and args and isinstance(args[0], torch.Tensor):
            self._before_writing(args[0])
        result = func(*args, **kwargs)
        results = list(result) if isinstance(result, (list, tuple)) else [] if result is None else [result]
        if op not in PROFILER_OPS and not (results and all(isinstance(value, torch.Tensor) for value in results)):
            if results:
                self._notes.append(
                    f"a value read with {op} at {self._location()} is fixed at what it was for these inputs"
                )
            return result
        find_operator(op)
        stem = f"t{len(self._steps)}"
        names = [stem] if len(results) == 1 else [f"{stem}_{index}" for index in range(len(results))]
        self._names.update((id(value), (name, value)) for name, value in zip(names, results, strict=True))
        self._steps.append(Step(names[0] if result is not None and results[0] is result else names, op, *arguments))
        self._places.update(dict.fromkeys(names, self._location()))
        self._lines.update(dict.fromkeys(names, users_line()))
        if op not in PROFILER_OPS:
            self._sites.update(dict.fromkeys(names, site_of(call_site(), results)))
        return result

    def _before_writing(self, target: torch.Tensor) -> None:
        """Copies the values of the leaves that borrow this memory, before an in-place op changes them."""
        for name in self._leaves.pop(memory_of(target), ()):
            self._written[name] = None
            with torch._C._DisableTorchDispatch():
                self._tensors[name] = self._tensors[name].spelled()

    def _name_of(self, tensor: torch.Tensor) -> str:
        if id(tensor) not in self._names:
            self._add_leaf(f"c{len(self._tensors)}", tensor, Role.CONSTANT)
        return self._names[id(tensor)][0]

    def _add_leaf(self, name: str, tensor: torch.Tensor, role: Role) -> None:
        if dtype_name(tensor.dtype) not in DTYPES:
            raise CaseError(f"the model has a {dtype_name(tensor.dtype)} tensor, which a case cannot hold")
        self._names[id(tensor)] = name, tensor
        self._leaves.setdefault(memory_of(tensor), []).append(name)
        with torch._C._DisableTorchDispatch():
            made = borrowed(tensor) if role == Role.CONSTANT else leaf(tensor, role)
        self._tensors[name] = replace(made, requires_grad=self._gradients and tensor.requires_grad)

    def _encode(self, argument: Any) -> Any:
        """An argument in a case's JSON form."""
        if isinstance(argument, (list, tuple)):
            return [self._encode(item) for item in argument]
        if isinstance(argument, torch.Tensor):
            return f"%{self._name_of(argument)}"
        if isinstance(argument, torch.ScriptObject):  # a profiler range's handle, whose id is not stable
            opened = [step for step in self._steps if step.op in PROFILER_OPS]
            closed = {name for step in opened for name in step.operands}
            return f"%{[name for step in opened for name in step.outs if name not in closed][-1]}"
        if isinstance(argument, (torch.dtype, torch.layout, torch.memory_format, torch.device)):
            return str(argument)
        return None if isinstance(argument, torch.Generator) else encode_number(argument)

    def _location(self) -> str:
        line, module = users_line(), self._modules[-1] if self._modules else ""
        return f"{line} ({module})" if line and module else line or module
