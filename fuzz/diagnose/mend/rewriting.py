"""A case as it runs under some remedies, written down as another case, which any backend can take."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from fuzz.case.calls import each_call
from fuzz.case.dtypes import DTYPES
from fuzz.case.model import PROFILER_OPS, SCALAR_OPS, Case, CaseError, Step
from fuzz.case.remedy import Change
from fuzz.diagnose.mend.checking import is_close
from fuzz.eager.aliasing import memory_of
from fuzz.eager.arrays import dtype_name, leaf, spell
from fuzz.eager.module import CaseModule
from fuzz.eager.run import Run, run_case
from fuzz.eager.spying import spying
from fuzz.reducer.edits import cone, without_unused
from fuzz.remedies.calls import tensors_in
from fuzz.remedies.catalogue import remedies_for
from fuzz.remedies.modes import apply_remedies

_SAME_EVERYWHERE = ("pin_memory", "device", "layout")


def rewritten(case: Case, changes: Sequence[Change]) -> Case | None:
    """None if the result is no case, or eager does not give the same for it in every call."""
    try:
        other = _recorded(case, changes)
        torch.default_generator.manual_seed(0)
        expected = run_case(case)
        torch.default_generator.manual_seed(0)
        actual = run_case(other)
    except Exception:  # torch raises every kind of exception, and a remedy that raises is just not one
        return None
    unspecified = any("empty" in step.name for step in case.steps)
    runs = zip([expected, *expected.later], [actual, *actual.later], strict=True)
    return other if all(_same(a, b, unspecified) for a, b in runs) else None


def may_apply(case: Case, changes: Sequence[Change]) -> bool:
    """Whether the last change does anything at fixed sizes. Finding that out at flexible ones would cost an export."""
    if not any(each.varies() for each in case.inputs.values()):
        return True
    tensors = {name: replace(each, dynamic={}, flexible={}) for name, each in case.tensors.items()}
    fixed = replace(case, tensors=tensors, calls=[])
    return rewritten(fixed, changes) not in (None, rewritten(fixed, changes[:-1]))


def _same(expected: Run, actual: Run, unspecified: bool) -> bool:
    wanted, found = ([*each.outputs, *each.gradients.values()] for each in (expected, actual))
    if list(map(_type, wanted)) != list(map(_type, found)):
        return False
    pairs = zip(wanted, found, strict=True)
    return unspecified or all(is_close(a, b) for a, b in pairs if a is not None and b is not None)


def _type(tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else (tensor.dtype, tensor.shape)


def _recorded(case: Case, changes: Sequence[Change]) -> Case:
    module = CaseModule(case)
    apply_remedies(module, remedies_for(changes))
    writer = _Writer(case)
    varies = any(each.varies() for each in case.inputs.values())
    outputs = writer.by_export(module) if varies else writer.by_running(module)
    whole = replace(case, tensors=writer.tensors, steps=writer.steps, outputs=outputs, finding=None)
    needed = cone(whole, run_case(whole), [*outputs, *case.inputs, *case.states])
    steps = [step for place, step in enumerate(whole.steps) if place in needed or step.op in PROFILER_OPS]
    used = without_unused(replace(whole, steps=steps))
    fed = {name: each for name, each in whole.tensors.items() if name in used.tensors or each.requires_grad}
    return _named_as(replace(whole, steps=steps, tensors=whole.tensors if case.calls else fed), case)


def _named_as(case: Case, original: Case) -> Case:
    """Outputs keep their names, so that the new steps can stand in the place of the old."""
    made = [name for step in case.steps for name in step.outs]
    names = {new: old for new, old in zip(case.outputs, original.outputs, strict=True) if new in made}
    names = {new: old for new, old in names.items() if old not in case.tensors}
    free = (
        name for number in range(2 * len(made) + 99) if (name := f"v{number}") not in [*case.tensors, *names.values()]
    )
    names |= {name: next(free) for name in made if name not in names}
    steps = [step.renamed(names) for step in case.steps]
    return replace(case, steps=steps, outputs=[names.get(name, name) for name in case.outputs])


class _Writer:
    def __init__(self, case: Case) -> None:
        self.tensors, self.steps = dict(case.tensors), list[Step]()
        self._case = case
        self._made: dict[int, torch.Tensor] = {}  # by factories, which hand their caller another object
        self._known: dict[int, tuple[Any, Any]] = {}  # holding a value keeps its id from being reused

    def by_running(self, module: CaseModule) -> list[str]:
        inputs = module.example_inputs()
        buffers = {name: getattr(module, buffer) for name, buffer in module.buffer_names.items()}
        for name, value in [*zip(self._case.inputs, inputs, strict=True), *buffers.items()]:
            self._known[id(value.requires_grad_(self.tensors[name].requires_grad))] = f"%{name}", value

        def note(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            result = op(*args, **kwargs)
            if tensors_in(result) or str(op) in PROFILER_OPS:
                self._add(str(op), args, kwargs, result, result)
            if isinstance(result, torch.Tensor) and not tensors_in(args):
                self._made[memory_of(result)] = result
            return result

        with spying(note):
            outputs = module(*inputs)
        return [self._spelt(each)[1:] for each in outputs]

    def by_export(self, module: CaseModule) -> list[str]:
        """Export follows sizes, as a plain run cannot. It fixes a size of 1, so each axis gets its largest."""
        shapes = [call.inputs for call in each_call(self._case)]
        inputs, dynamic = [], []
        for name, tensor in self._case.inputs.items():
            sizes = [max(axis) for axis in zip(*(call[name].shape for call in shapes), strict=True)]
            inputs.append(torch.zeros(sizes, dtype=getattr(torch, tensor.dtype)))
            dynamic.append({axis: torch.export.Dim.AUTO for axis in range(len(sizes)) if tensor.varies(axis)})
        program = torch.export.export(module, tuple(inputs), dynamic_shapes=(tuple(dynamic),), strict=False).module()
        fed, buffers = iter(self._case.inputs), {buffer: name for name, buffer in module.buffer_names.items()}
        for node in program.graph.nodes:
            if node.op == "placeholder":
                self._known[id(node)] = f"%{next(fed)}", node
            elif node.op == "get_attr":
                own = buffers.get(node.target)
                value = f"%{own}" if own else self._spelt(operator.attrgetter(node.target)(program))
                self._known[id(node)] = value, node
            elif node.target is operator.getitem:
                self._known[id(node)] = self._spelt(node.args[0])[node.args[1]], node
            elif node.op == "call_function" and (node.users or node.is_impure()) and "assert" not in str(node.target):
                op = str(node.target) if hasattr(node.target, "_schema") else f"operator.{node.target.__name__}"
                if node.users or op in SCALAR_OPS or "constrain" not in op:
                    self._add(op, node.args, node.kwargs, node.meta.get("val"), node)
        return [self._spelt(each)[1:] for each in node.args[0]]

    def _add(self, op: str, args: Any, kwargs: Any, result: Any, owner: Any) -> None:
        given = {key: self._spelt(value) for key, value in kwargs.items() if key not in _SAME_EVERYWHERE}
        spelt, several = self._spelt(list(args)), isinstance(result, (list, tuple))
        names = [f"new {len(self.steps)} {place}" for place in range(len(result) if several else result is not None)]
        self.steps.append(Step(names if several or not names else names[0], op, spelt, given))
        if several and owner is result:
            self._known.update((id(each), (f"%{name}", each)) for name, each in zip(names, result, strict=True))
        elif names:
            self._known[id(owner)] = [f"%{name}" for name in names] if several else f"%{names[0]}", owner

    def _spelt(self, argument: Any) -> Any:
        if isinstance(argument, (list, tuple)):
            return [self._spelt(each) for each in argument]
        if isinstance(argument, torch.ScriptObject):  # a profiler's marker, which comes back as another object
            markers = [step for step in self.steps if step.op in PROFILER_OPS]
            closed = {name for step in markers for name in step.operands}
            return f"%{[name for step in markers for name in step.outs if name not in closed][-1]}"
        if isinstance(argument, torch.Tensor) and id(argument) not in self._known:
            argument = self._made.get(memory_of(argument), argument)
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
        return spell(argument)
