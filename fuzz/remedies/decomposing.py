"""Rewrites that replace an op by torch's own decomposition of it."""

import ast
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzz.case.model import Step
from fuzz.eager.arrays import encode_number, leaf
from fuzz.eager.spelling import lines_for_steps, tensor_source
from fuzz.eager.spying import spying
from fuzz.remedies.binding import op_name, parameters_of, tensors_in
from fuzz.remedies.calls import AtenCall, atom, example_size, uncaptured
from fuzz.remedies.ordinary import ORDINARY, InOrdinaryOps

_SHORT = 20  # lines; a longer decomposition is tried after all else, since nobody wants to review it
_LARGEST_LITERAL = 32  # elements; a larger constant is computed by the printed ops
_INLINED = 90  # columns, up to which a value that is used once is written where it is used
_IGNORED = ("memory_format", "pin_memory", "device", "layout")
_Recorded = list[tuple[Any, Any, dict[str, Any], Any]]  # each op, with its arguments and its result


def decomposed(call: AtenCall) -> str | None:
    """Replaces the op by its entry in torch's decomposition table."""
    return _if_short(_written_out(call, from_table=True))


def composite_parts(call: AtenCall) -> str | None:
    """Replaces a composite op by the ops that its own kernel calls."""
    return _if_short(_written_out(call, from_table=False))


def decomposed_in_full(call: AtenCall) -> str | None:
    """Either of those, however long it is."""
    return _written_out(call, from_table=call.op in decomposition_table)


def decomposed_at_any_size(call: AtenCall) -> str | None:
    """Calls the op's entry in torch's decomposition table, which keeps sizes dynamic."""
    if call.op not in decomposition_table:
        return None
    lists = {
        name: f"[{name}]"
        for name, parameter in call.parameters.items()
        if "List[int]" in str(parameter.type) and call.args.get(name) is not None and not call.is_list(name)
    }
    expression = call.again(f"torch._decomp.decomposition_table[torch.ops.{call.op}]", **lists)
    return f"with InOrdinaryOps():\n    return {expression}"


def _if_short(body: str) -> str | None:
    return body if body.count("\n") + len(body) // 120 < _SHORT else None


def _written_out(call: AtenCall, from_table: bool) -> str:
    """Records the decomposition on zeros. If other sizes give other source, it holds only at these."""
    given: dict[str, Any] = {}
    for name, parameter in call.parameters.items():
        if call.takes_tensors(name) and call.is_list(name):
            items = [f"{name}[{index}]" for index in range(call.fixed(f"len({name})"))]
            given[name] = tuple(_Operand(item) if call.when(f"{item} is not None", True) else None for item in items)
        elif call.takes_tensors(name) and call.when(f"torch.is_tensor({name})", needed=name != call.first):
            given[name] = _Operand(name)
        elif name not in _IGNORED:
            value = call.fixed(name)
            is_one_for_all = "List[int]" in str(parameter.type) and isinstance(value, int)
            given[name] = (
                (value,) * (parameter.N or 1) if is_one_for_all else tuple(value) if type(value) is list else value
            )
    operands = [item for item in tree_leaves(given) if isinstance(item, _Operand)]
    dtypes = tuple(call.fixed(f"{name}.dtype") for name in operands)
    shapes = [list(map(example_size, call.value(f"{name}.shape"))) for name in operands]
    with uncaptured(), torch.random.fork_rng(devices=[]):
        source = functools.partial(_source, call.op, from_table, tuple(given.items()), tuple(operands), dtypes)
        lines, results = source(tuple(tuple(shape) for shape in shapes))
        try:
            is_general = (lines, results) == source(tuple(tuple(size + 1 for size in shape) for shape in shapes))
        except Exception:
            is_general = False
    for name in operands:
        call.fixed(f"{name}.dim()" if is_general else f"{name}.shape")
    return _inlined([*lines, f"return {call.packed(results)}"])


class _Operand(str):
    """The expression for a tensor among the arguments."""


@functools.lru_cache(maxsize=256, typed=True)
def _source(
    op: Any, from_table: bool, given: Any, operands: tuple[str, ...], dtypes: Any, shapes: Any
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The statements, and the names of the results."""
    zeros = {name: torch.zeros(shape, dtype=dtype) for name, shape, dtype in zip(operands, shapes, dtypes, strict=True)}
    values = {name: list(value) if type(value) is tuple else value for name, value in given}
    values, parameters = tree_map_only(_Operand, zeros.__getitem__, values), parameters_of(op)
    args = [value for name, value in values.items() if not parameters[name].kwarg_only]
    kwargs = {parameters[name].name: value for name, value in values.items() if parameters[name].kwarg_only}

    def decomposition() -> Any:
        if not from_table:
            return op.decompose(*args, **kwargs)
        with InOrdinaryOps():
            return decomposition_table[op](*args, **kwargs)

    return _Printer(zeros, *_recorded(decomposition)).source()


def _recorded(function: Callable[[], Any]) -> tuple[_Recorded, Any]:
    calls: _Recorded = []

    def note(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        by_position = op_name(op) == "index" and all(index.dtype != torch.bool for index in tensors_in(args[1]))
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags) and not by_position:
            raise ValueError("the decomposition depends on values")
        result = op(*args, **kwargs)
        is_no_op = op_name(op) in ("to", "contiguous", "lift_fresh", "alias", "detach_") and _key(result) == _key(
            args[0]
        )
        if tensors_in(result) and not is_no_op:
            calls.append((op, args, kwargs, result))
        return result

    with spying(note):
        result = function()
    return calls, result


def _key(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Equal for identical views of one storage. `id` differs between an op and its Python wrapper."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


class _Printer:
    """Turns recorded ops into statements. A small result that depends on no operand becomes a literal."""

    def __init__(self, operands: dict[str, torch.Tensor], calls: _Recorded, result: Any) -> None:
        self._calls, self._result = calls, result
        self._values = {f"operand{index}": tensor for index, tensor in enumerate(operands.values())}
        self._spelled = dict(zip(self._values, operands, strict=True))
        self._names = {_key(tensor): name for name, tensor in self._values.items()}
        self._steps, self._constants = list[Step](), list[str]()

    def source(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        pure = not any(op._schema.is_mutable or torch.Tag.nondeterministic_seeded in op.tags for op, *_ in self._calls)
        varying = set(self._names)
        for op, args, kwargs, result in self._calls:
            results = tensors_in(result)
            if any(_key(tensor) in varying for tensor in tensors_in((args, kwargs))):
                varying.update(map(_key, results))
            elif pure and all(tensor.numel() <= _LARGEST_LITERAL for tensor in results):
                continue
            self._add(op, args, kwargs, result)
        returned = [self._encoded(tensor)[1:] for tensor in tensors_in(self._result)]
        needed, steps = set(returned), list[Step]()
        for step in reversed(self._steps):
            if not pure or needed.intersection(step.outs):
                needed.update(step.operands)
                steps.insert(0, step)
        constants = [f"{name} = {tensor_source(leaf(self._values[name], 'constant'))}" for name in self._constants]
        constants = [line for line, name in zip(constants, self._constants, strict=True) if name in needed]
        lines = (*constants, *lines_for_steps(steps, self._values, self._spelled))
        return lines, tuple(self._spelled.get(name, name) for name in returned)

    def _add(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        equivalent = ORDINARY.get(op_name(op))
        name = str(equivalent if isinstance(equivalent, torch._ops.OpOverload) else op)
        if op_name(op) == "mT":
            name, args = "aten.transpose.int", (args[0], -2, -1)
        if re.search("full|fill|scalar_tensor", name):  # the tracer cannot record a bool as a fill value
            args = [int(arg) if isinstance(arg, bool) else arg for arg in args]
        if op_name(op) == "as_strided":
            return self._add_gather(*args, result=result)
        given = {key: self._encoded(value) for key, value in kwargs.items() if key not in _IGNORED}
        encoded, outs = self._encoded(list(args)), []
        for index, tensor in enumerate(tensors_in(result)):
            outs.append(f"t{len(self._steps)}" + (f"_{index}" if index else ""))
            self._names[_key(tensor)] = outs[-1]
        self._steps.append(Step(outs[0] if isinstance(result, torch.Tensor) else outs, name, encoded, given))
        return None

    def _add_gather(self, x: torch.Tensor, size: Any, stride: Any, offset: Any = None, *, result: Any) -> None:
        """Converters lack `as_strided`, so it is computed with `index_select`."""
        if not x.is_contiguous() or x.storage_offset():
            raise ValueError("the tensor must be contiguous, with no storage offset")
        aten, positions = (
            torch.ops.aten,
            torch.arange(x.numel()).as_strided(size, stride, offset or 0).flatten().clone(),
        )
        self._add(aten.reshape.default, (x, [-1]), {}, flat := x.reshape(-1).clone())
        self._add(aten.index_select.default, (flat, 0, positions), {}, picked := flat.index_select(0, positions))
        self._add(aten.reshape.default, (picked, list(size)), {}, result)
        self._values |= {f"held{len(self._steps)}_{n}": tensor for n, tensor in enumerate((flat, picked))}

    def _encoded(self, argument: Any) -> Any:
        if isinstance(argument, (list, tuple)):
            return [self._encoded(item) for item in argument]
        if isinstance(argument, torch.Tensor):
            if _key(argument) not in self._names:
                self._constants.append(name := f"constant{len(self._constants)}")
                self._names[_key(argument)], self._values[name] = name, argument
            return f"%{self._names[_key(argument)]}"
        is_named = isinstance(argument, (torch.dtype, torch.layout, torch.memory_format, torch.device))
        return str(argument) if is_named else encode_number(argument)


def _inlined(lines: list[str]) -> str:
    """Writes a value that only the next statement uses into that statement, while the line stays short."""
    done: list[str] = []
    for index, line in enumerate(lines):
        while done and (assigned := re.fullmatch(r"(\w+) = (.*)", done[-1])):
            name = rf"\b{assigned[1]}\b"
            is_used_once = len(re.findall(name, line)) == len(re.findall(name, "\n".join(lines[index:]))) == 1
            is_whole = line == f"return {assigned[1]}"
            merged = re.sub(name, (assigned[2] if is_whole else atom(assigned[2])).replace("\\", r"\\"), line)
            if not is_used_once or len(merged) > _INLINED:
                break
            line, lines[index] = (ast.unparse(ast.parse(merged)).replace("'", '"'),) * 2
            done.pop()
        done.append(line)
    return "\n".join(done)
