"""Runs a case with remedies applied, and records the result as another case, which any backend can run."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx.experimental import _config as symbolic_config

from fuzz.case.calls import each_call
from fuzz.case.dtypes import DTYPES
from fuzz.case.model import PROFILER_OPS, Case, CaseError, Step
from fuzz.case.remedy import Change
from fuzz.diagnose.mend.checking import is_close
from fuzz.eager.aliasing import memory_of
from fuzz.eager.arrays import dtype_name, encode_number, leaf
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.module import CaseModule
from fuzz.eager.run import Run, run_case
from fuzz.eager.spying import spying
from fuzz.reducer.edits import without_unused
from fuzz.remedies.binding import tensors_in
from fuzz.remedies.catalogue import remedies_for
from fuzz.remedies.modes import apply_remedies

_IGNORED_ARGUMENTS = ("pin_memory", "device", "layout")


def rewritten(case: Case, changes: Sequence[Change]) -> Case | None:
    """The rewritten case, or None if it cannot be recorded or its results on eager differ in some call."""
    if case.has_control_flow:  # a recording would keep only the path that the first call takes
        return None
    if (other := _checked(case, changes)) or not any(tensor.varies() for tensor in case.inputs.values()):
        return other
    # By default, export makes a size static if it is computed to be 1.
    with symbolic_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        return _checked(case, changes)


def _checked(case: Case, changes: Sequence[Change]) -> Case | None:
    try:
        other = _recorded(case, changes)
        torch.default_generator.manual_seed(0)
        expected = run_case(case)
        torch.default_generator.manual_seed(0)
        actual = run_case(other)
    except Exception:  # torch may raise any type; a remedy that raises does not apply
        return None
    unspecified = any("empty" in step.name for step in case.steps)
    runs = zip([expected, *expected.later], [actual, *actual.later], strict=True)
    return other if all(_same(a, b, unspecified) for a, b in runs) else None


def may_apply(case: Case, changes: Sequence[Change]) -> bool:
    """Whether the last change has any effect at static sizes. This saves an export for most changes that have none."""
    if not any(tensor.varies() for tensor in case.inputs.values()):
        return True
    tensors = {name: replace(tensor, dynamic={}, flexible={}) for name, tensor in case.tensors.items()}
    static = replace(case, tensors=tensors, calls=[])
    is_random = any(step.name.startswith("rand") for step in case.steps)  # only export records such a factory
    return is_random or rewritten(static, changes) not in (None, rewritten(static, changes[:-1]))


def _same(expected: Run, actual: Run, unspecified: bool) -> bool:
    wanted, found = ([*run.outputs, *run.gradients.values()] for run in (expected, actual))
    if list(map(_type, wanted)) != list(map(_type, found)):
        return False
    pairs = zip(wanted, found, strict=True)
    return unspecified or all(is_close(a, b) for a, b in pairs if a is not None and b is not None)


def _type(tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else (tensor.dtype, tensor.shape)


def _recorded(case: Case, changes: Sequence[Change]) -> Case:
    module = CaseModule(case)
    apply_remedies(module, [remedy for _, remedy in remedies_for(changes)])
    recorder = _CaseRecorder(case)
    varies = any(tensor.varies() for tensor in case.inputs.values())
    outputs = recorder.by_export(module) if varies else recorder.by_running(module)
    whole = replace(case, tensors=recorder.tensors, steps=recorder.steps, outputs=outputs, finding=None)
    needed = dependencies_of(whole, run_case(whole), [*outputs, *case.inputs, *case.states])
    steps = [step for index, step in enumerate(whole.steps) if index in needed or step.op in PROFILER_OPS]
    used = without_unused(replace(whole, steps=steps))
    tensors = {name: tensor for name, tensor in whole.tensors.items() if name in used.tensors or tensor.requires_grad}
    return _named_as(replace(whole, steps=steps, tensors=whole.tensors if case.calls else tensors), case)


def _named_as(case: Case, original: Case) -> Case:
    """Gives the outputs their original names, so that the new steps can replace the old."""
    made = [name for step in case.steps for name in step.outs]
    names = {new: old for new, old in zip(case.outputs, original.outputs, strict=True) if new in made}
    names = {new: old for new, old in names.items() if old not in case.tensors}
    free = (
        name for number in range(2 * len(made) + 99) if (name := f"v{number}") not in [*case.tensors, *names.values()]
    )
    names |= {name: next(free) for name in made if name not in names}
    steps = [step.renamed(names) for step in case.steps]
    return replace(case, steps=steps, outputs=[names.get(name, name) for name in case.outputs])


class _CaseRecorder:
    """Collects the steps and tensors of a case from a run or an export of a module."""

    def __init__(self, case: Case) -> None:
        self.tensors, self.steps = dict(case.tensors), list[Step]()
        self._case = case
        # The results of factory ops, by `memory_of`. Their callers receive another Python object than we see.
        self._factory_results: dict[int, torch.Tensor] = {}
        # (reference, value) by the value's id. Holding the value keeps its id from being reused.
        self._known: dict[int, tuple[Any, Any]] = {}

    def by_running(self, module: CaseModule) -> list[str]:
        inputs = module.example_inputs()
        for name, value in [*zip(self._case.inputs, inputs, strict=True), *module.held_tensors().items()]:
            self._known[id(value.requires_grad_(self.tensors[name].requires_grad))] = f"%{name}", value

        def note(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            result = op(*args, **kwargs)
            if tensors_in(result) or str(op) in PROFILER_OPS:
                self._add(str(op), args, kwargs, result, result)
            if isinstance(result, torch.Tensor) and not tensors_in(args):
                self._factory_results[memory_of(result)] = result
            return result

        with spying(note):
            outputs = module(*inputs)
        return [self._encode(output)[1:] for output in outputs]

    def by_export(self, module: CaseModule) -> list[str]:
        """Export keeps sizes dynamic, unlike a plain run. It makes a size of 1 static, so the largest are used."""
        shapes = [call.inputs for call in each_call(self._case)]
        inputs, dynamic = [], []
        for name, tensor in self._case.inputs.items():
            sizes = [max(axis) for axis in zip(*(call[name].shape for call in shapes), strict=True)]
            inputs.append(torch.zeros(sizes, dtype=getattr(torch, tensor.dtype)))
            dynamic.append({axis: torch.export.Dim.AUTO for axis in range(len(sizes)) if tensor.varies(axis)})
        program = torch.export.export(module, tuple(inputs), dynamic_shapes=(tuple(dynamic),), strict=False).module()
        used: set[Any] = set()  # not by torch's own checks alone
        for node in reversed(program.graph.nodes):
            is_check = any(word in str(node.target) for word in ("assert", "constrain"))
            if not is_check and (node.is_impure() or not used.isdisjoint(node.users)):
                used.add(node)
        input_names, buffers = iter(self._case.inputs), {buffer: name for name, buffer in module.buffer_names.items()}
        for node in program.graph.nodes:
            if node.op == "placeholder":
                self._known[id(node)] = f"%{next(input_names)}", node
            elif node.op == "get_attr":
                own = buffers.get(node.target)
                value = f"%{own}" if own else self._encode(operator.attrgetter(node.target)(program))
                self._known[id(node)] = value, node
            elif node.target is operator.getitem and node in used:
                self._known[id(node)] = self._encode(node.args[0])[node.args[1]], node
            elif node.op == "call_function" and node in used:
                op = str(node.target) if hasattr(node.target, "_schema") else f"operator.{node.target.__name__}"
                self._add(op, node.args, node.kwargs, node.meta.get("val"), node)
        return [self._encode(output)[1:] for output in node.args[0]]

    def _add(self, op: str, args: Any, kwargs: Any, result: Any, owner: Any) -> None:
        given = {key: self._encode(value) for key, value in kwargs.items() if key not in _IGNORED_ARGUMENTS}
        encoded, several = self._encode(list(args)), isinstance(result, (list, tuple))
        names = [f"new {len(self.steps)} {index}" for index in range(len(result) if several else result is not None)]
        self.steps.append(Step(names if several or not names else names[0], op, encoded, given))
        if several and owner is result:
            self._known.update((id(value), (f"%{name}", value)) for name, value in zip(names, result, strict=True))
        elif names:
            self._known[id(owner)] = [f"%{name}" for name in names] if several else f"%{names[0]}", owner

    def _encode(self, argument: Any) -> Any:
        if isinstance(argument, (list, tuple)):
            return [self._encode(item) for item in argument]
        if isinstance(argument, torch.ScriptObject):  # a profiler range's handle, whose id is not stable
            markers = [step for step in self.steps if step.op in PROFILER_OPS]
            closed = {name for step in markers for name in step.operands}
            return f"%{[name for step in markers for name in step.outs if name not in closed][-1]}"
        if isinstance(argument, torch.Tensor) and id(argument) not in self._known:
            argument = self._factory_results.get(memory_of(argument), argument)
        if isinstance(argument, torch.Tensor) and id(argument) not in self._known:
            if dtype_name(argument.dtype) not in DTYPES:
                raise CaseError(f"a case cannot hold {argument.dtype}")
            taken = {*self.tensors, *self._case.outputs}
            name = next(free for n in itertools.count(len(self.tensors)) if (free := f"constant_{n}") not in taken)
            with torch._C._DisableTorchDispatch():
                self.tensors[name] = leaf(argument, "constant")
            self._known[id(argument)] = f"%{name}", argument
        if isinstance(argument, (torch.Tensor, torch.fx.Node)):
            return self._known[id(argument)][0]
        if isinstance(argument, (torch.dtype, torch.layout, torch.memory_format, torch.device)):
            return str(argument)
        return encode_number(argument)
