"""Records a model as a case by running it, with the user's own line for each step.

Ops are seen before dispatch, as `torch.export` sees them, but on real tensors, so data-dependent control flow is
followed. A recording writes to no leaf tensor other than a state, so it gives the same results on every run.

An op that a case cannot hold is run but left out, and its results become constants.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_leaves

from fuzz.case.model import PROFILER_OPS, Case, CaseError, Role, Step, Tensor, is_reference
from fuzz.eager.aliasing import memory_of
from fuzz.eager.arrays import borrowed, dtype_name, encode_number, leaf, to_torch
from fuzz.eager.bypass import Site, site_of
from fuzz.eager.control_flow import CONTROL_FLOW, WRAPPERS, ControlFlow, call_unseen, spying_on_higher_order_ops
from fuzz.eager.models import FlatModule, run_on_eager
from fuzz.eager.module import is_free_name
from fuzz.eager.places import call_site, users_line, users_place
from fuzz.eager.recordable import (
    can_be_leaf,
    can_be_step,
    is_custom_function,
    is_plain,
    is_transformed,
    without_out,
    written_arguments,
)
from fuzz.eager.recording import COPY, Recording, state_name
from fuzz.eager.spying import spying, spying_after_dispatch, spying_on_factories
from fuzz.eager.strides import copy_of, strides_of

_IGNORED_ARGUMENTS = ("pin_memory", "device", "layout")  # the same in every case
_SIZE_READS = ("aten.sym_size.int", "aten.sym_numel.default", "aten.sym_stride.int")  # as exported programs have them
_CLONE = "aten.clone.default"


def record_model(
    module: FlatModule, inputs: Sequence[torch.Tensor] | None = None, states: Sequence[str] = ()
) -> Recording:
    """Records one call, by default on the example inputs. `states` names buffers. The call may change buffers."""
    given = module.example_inputs() if inputs is None else inputs
    inputs = _copies(given)
    if any(map(is_lazy, module.wrapped.parameters())):  # a lazy layer makes its weights in its first call
        run_on_eager(module, _copies(given))
    recorder = _Recorder(module, inputs, states)
    try:
        with recorder.recording():
            outputs = module(*inputs)
    except CaseError:
        raise
    except Exception as error:  # either the model fails, or some code in it cannot run under a dispatch mode
        recorder.restore_buffers()
        inputs = _copies(given)
        recorder = _Recorder(module, inputs, states)
        outputs = recorder.record_as_one_op(inputs, error)
    if not outputs:
        raise CaseError("the model returns no tensor")
    return recorder.finished(outputs)


def _copies(inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [copy_of(tensor).requires_grad_(tensor.requires_grad) for tensor in inputs]


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (list, tuple)) else [] if result is None else [result]


def _without_custom_ops(case: Case, results: dict[str, Tensor]) -> Case:
    """Each of these results is copied from a constant, since a later step may write into it."""
    steps = []
    for step in case.steps:
        copies = [Step(name, _CLONE, [f"%{name}_given"]) for name in step.outs if name in results]
        steps += copies or [step]
    tensors = case.tensors | {f"{name}_given": tensor for name, tensor in results.items()}
    return replace(case, tensors=tensors, steps=steps)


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
        self._custom_results: dict[str, Tensor] = {}
        self._notes: list[str] = []
        self._control_flow: list[ControlFlow] = []
        self._names: dict[int, tuple[str, Any]] = {}  # holding a value keeps its id from being reused
        self._leaf_names: dict[int, str] = {}  # by the id of each leaf: the name that it had before any write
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
    def recording(self) -> Iterator[None]:
        with (
            self._tracking_modules(),
            spying_on_higher_order_ops(self._record_higher_order_op),
            spying_on_factories(self._record_op),
            spying(self._record_op),
        ):
            yield

    @contextlib.contextmanager
    def _tracking_modules(self) -> Iterator[None]:
        """Tracks which submodule is running. Scripted modules do not support the hooks, and are not tracked."""
        with contextlib.ExitStack() as hooks:
            for name, module in self._module.wrapped.named_modules():
                if isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(torch.jit.optimized_execution(False))
                    continue
                label = f"{name}: {type(module).__name__}" if name else type(module).__name__
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda *_, label=label: self._modules.append(label))
                )
                hooks.enter_context(module.register_forward_hook(self._leave_module))
            yield

    def _leave_module(self, *_: Any) -> None:
        self._modules.pop()

    def restore_buffers(self) -> None:
        """Undoes what a call that raised has done to the module's buffers."""
        for name, buffer in self._buffers.items():
            owner, _, attribute = name.rpartition(".")
            setattr(self._module.wrapped.get_submodule(owner), attribute, buffer)
            if (key := self._leaf_names.get(id(buffer))) in self._written:
                buffer.detach_().copy_(to_torch(self._tensors[key]))

    def record_as_one_op(self, inputs: Sequence[torch.Tensor], error: Exception) -> Sequence[torch.Tensor]:
        """Runs the whole model as an op that is left out, since recording it raised `error`."""
        states = [self._buffers[buffer] for buffer in self._states.values()]
        with self._overwriting([*inputs, *states]):
            outputs = run_on_eager(self._module, inputs)
        reason = (str(error).strip().splitlines() or [""])[0][:160]
        self._notes.append(f"the model's ops, since recording them raises {type(error).__name__}: {reason}")
        self._foreign["forward"] = [type(self._module.wrapped).__name__]
        return outputs

    def _record_op(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._inside:
            return func(*args, **kwargs)
        with self._unrecorded():
            return self._record(func, args, kwargs)

    @contextlib.contextmanager
    def _unrecorded(self) -> Iterator[None]:
        outer, self._inside = self._inside, True
        try:
            yield
        finally:
            self._inside = outer

    def _record_higher_order_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self._inside and op.name() in WRAPPERS:
            return WRAPPERS[op.name()](*args, **kwargs)
        if not self._inside and op.name() in CONTROL_FLOW:
            return self._follow(*CONTROL_FLOW[op.name()], args, kwargs)
        if not self._inside:
            self._leave_out(f"higher_order.{op.name()}")
        return call_unseen(op, args, kwargs)

    def _follow(self, op: str, follow: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        first_step, decided_by = len(self._steps), []

        def decide(predicate: Any) -> bool:
            with self._unrecorded():
                if isinstance(predicate, torch.Tensor):
                    decided_by.append(self._name_of(predicate))
                return bool(predicate)

        result, path = follow(decide, *args, **kwargs)
        results = [name for step in self._steps[first_step:] for name in step.outs]
        self._control_flow.append(ControlFlow(op, self._location(), users_line(), results, decided_by, path))
        return result

    def finished(self, outputs: Sequence[torch.Tensor]) -> Recording:
        if any(tensor.is_quantized for tensor in outputs):
            raise CaseError("the model returns a quantised tensor, which cannot be compared; dequantise it first")
        for tensor in outputs if self._foreign else ():
            if id(tensor) not in self._names:  # the result of an op that was left out, which gets an output's name too
                self._add_step(_CLONE, [self._encode(copy_of(tensor))], {}, tensor)
        names, now = list(map(self._name_of, outputs)), dict(self._module.wrapped.named_buffers())
        for name, buffer in self._states.items():
            if now[buffer] is not self._buffers[buffer]:  # the module assigned a new tensor to the buffer
                self._steps.append(Step(f"{name}_new", COPY, [f"%{name}", self._encode(now[buffer])]))
        copied = [name for name in self._written if name not in self._states]
        tensors = {f"{name}_given" if name in copied else name: tensor for name, tensor in self._tensors.items()}
        steps = [Step(name, _CLONE, [f"%{name}_given"]) for name in copied] + self._steps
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
        control_flow = [
            replace(
                call,
                results=[new.get(name, name) for name in call.results],
                decided_by=[new.get(name, name) for name in call.decided_by],
            )
            for call in self._control_flow
        ]
        custom = {new.get(name, name): tensor for name, tensor in self._custom_results.items()}
        return Recording(
            _without_custom_ops(case, custom),
            places,
            notes,
            seen,
            lines,
            sites,
            self._foreign,
            self._states,
            forgotten,
            control_flow,
            self._held(),
            case if custom else None,
        )

    def _held(self) -> dict[str, tuple[str, bool]]:
        """The value of `Recording.names`."""
        module = self._module.wrapped
        return {
            self._leaf_names[id(tensor)]: (name, isinstance(tensor, torch.nn.Parameter))
            for name, tensor in (*module.named_parameters(), *module.named_buffers())
            if id(tensor) in self._leaf_names and is_free_name(name)
        }

    def _record(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], late: bool = False) -> Any:
        """Autocast and `vmap` change an op during dispatch, so it is then recorded `late`, as it reaches its kernel."""
        op, operands = str(func), tree_leaves((args, kwargs))
        if op.startswith("prim."):  # TorchScript uses these to read a device or layout
            return func(*args, **kwargs)
        if not late and (torch.is_autocast_enabled("cpu") or any(map(is_transformed, operands))):
            with spying_after_dispatch(functools.partial(self._record, late=True)):
                return func(*args, **kwargs)
        if "out" in kwargs and op.startswith("aten.") and (functional := without_out(func)):
            return self._record_into(kwargs["out"], functional, args, kwargs)
        written = written_arguments(func, args, kwargs)
        has_plain_arguments = op in PROFILER_OPS or all(map(self._can_be_argument, operands))
        if has_plain_arguments and can_be_step(op) and (func._schema.returns or not written):
            return self._record_step(func, args, kwargs, written)
        if has_plain_arguments and is_custom_function(func):
            return self._record_custom_op(func, args, kwargs)
        with self._overwriting(written):
            result = func(*args, **kwargs)
        if written or not op.startswith("aten.") or any(map(torch.is_tensor, tree_leaves(result))):
            self._leave_out(op.rpartition(".")[0])
        return result

    def _record_step(
        self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], written: Sequence[torch.Tensor]
    ) -> Any:
        op, arguments = str(func), self._encode_call(args, kwargs)
        for tensor in written:
            self._before_writing(tensor)
        result = func(*args, **kwargs)
        results = _listed(result)
        if op in PROFILER_OPS:
            self._add_step(op, *arguments, result)
        elif results and not all(map(torch.is_tensor, results)):
            if op not in _SIZE_READS:
                note = f"a value read with {op} at {self._location()} is fixed at what it was for these inputs"
                self._notes.append(note)
        elif not all(map(is_plain, results)):
            self._leave_out(op.rpartition(".")[0])
        elif results:
            self._add_step(op, *arguments, result)
        return result

    def _record_custom_op(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """It is a step of `Recording.with_custom_ops`. In the case, its results are constants."""
        result = func(*args, **kwargs)
        results = _listed(result)
        self._leave_out(str(func).rpartition(".")[0])
        if results and all(isinstance(value, torch.Tensor) and can_be_leaf(value) for value in results):
            encoded = {key: self._encode(value) for key, value in kwargs.items()}
            names = self._add_step(str(func), self._encode(args), encoded, result)
            for name, value in zip(names, results, strict=True):
                self._custom_results[name] = replace(borrowed(copy_of(value)), strides=strides_of(value))
        return result

    def _record_into(self, out: torch.Tensor, functional: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records a call with `out=` as the plain op and a copy. An `out` of another shape is resized."""
        result = self._record(functional, args, {key: value for key, value in kwargs.items() if key != "out"})
        if out.shape == result.shape:
            return self._record(torch.ops.aten.copy_.default, (out, result), {})
        result = self._record(torch.ops.aten._to_copy.default, (result,), {"dtype": out.dtype})
        self._names[id(out)] = self._name_of(result), out
        return out.resize_(result.shape).copy_(result)

    def _add_step(self, op: str, args: list[Any], kwargs: dict[str, Any], result: Any) -> list[str]:
        """Returns the names of its results."""
        results = _listed(result)
        stem = f"t{len(self._steps)}"
        names = [stem] if len(results) == 1 else [f"{stem}_{index}" for index in range(len(results))]
        self._names.update((id(value), (name, value)) for name, value in zip(names, results, strict=True))
        self._steps.append(Step(names[0] if result is not None and results[0] is result else names, op, args, kwargs))
        self._places.update(dict.fromkeys(names, self._location()))
        self._lines.update(dict.fromkeys(names, users_line()))
        if op not in PROFILER_OPS:
            self._sites.update(dict.fromkeys(names, site_of(call_site(), results)))
        return names

    def _can_be_argument(self, argument: Any) -> bool:
        if isinstance(argument, torch.Tensor):
            return id(argument) in self._names or can_be_leaf(argument)
        return not (isinstance(argument, (torch.ScriptObject, torch.qscheme)) or is_reference(argument))

    def _leave_out(self, op: str) -> None:
        self._foreign.setdefault(op, []).append(self._location())

    @contextlib.contextmanager
    def _overwriting(self, tensors: Sequence[torch.Tensor]) -> Iterator[None]:
        """For code that is not recorded, but writes into these tensors. Their new values are then copied into them."""
        shapes = {id(tensor): tensor.shape for tensor in tensors if can_be_leaf(tensor)}
        targets = [(tensor, self._encode(tensor)) for tensor in tensors if id(tensor) in shapes]
        for tensor, _ in targets:
            self._before_writing(tensor)
        yield
        for tensor, name in targets:
            if tensor.shape == shapes[id(tensor)]:
                self._add_step(COPY, [name, self._encode(tensor.detach().clone())], {}, tensor)
            else:  # an `out=` argument was resized
                del self._names[id(tensor)]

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
        if not can_be_leaf(tensor):
            kind = dtype_name(tensor.dtype) if is_plain(tensor) else "sparse, nested or wrapped"
            raise CaseError(f"the model takes, keeps or returns a {kind} tensor, which cannot be compared")
        self._names[id(tensor)] = name, tensor
        self._leaf_names[id(tensor)] = name
        self._leaves.setdefault(memory_of(tensor), []).append(name)
        with torch._C._DisableTorchDispatch():
            made = borrowed(tensor) if role == Role.CONSTANT else leaf(tensor, role)
        tracked = self._gradients and tensor.requires_grad
        self._tensors[name] = replace(made, strides=strides_of(tensor), requires_grad=tracked)

    def _encode_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        given = {key: value for key, value in kwargs.items() if key not in _IGNORED_ARGUMENTS}
        return self._encode(args), {key: self._encode(value) for key, value in given.items()}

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
        return users_place(self._modules[-1] if self._modules else "")
