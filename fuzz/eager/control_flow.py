"""Runs torch's higher-order ops as plain Python, so that a dispatch mode sees each op inside them.

On eager, `torch.cond` and the loops compile their bodies with Dynamo, and their kernels refuse any dispatch mode.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from fuzz.case.model import CaseError
from fuzz.eager.bodies import MOST_TURNS
from fuzz.eager.spying import Handler

_DISPATCH, _COMPILE = HigherOrderOperator.dispatch, torch.compile

#: Reads a predicate, which may be a tensor.
Decide = Callable[[Any], bool]


@dataclass(frozen=True)
class ControlFlow:
    """One call of `torch.cond` or of a loop, in a recording."""

    op: str  # "cond", "while_loop", "scan" or "map"
    place: str  # the user's file, line and module
    line: str  # the user's file and line
    results: list[str]  # of the steps that ran inside it, nested calls included
    decided_by: list[str]  # the values that were read as its predicate
    path: int  # for `cond`, 1 for the true branch and 0 for the false one; for a loop, its turns


@contextlib.contextmanager
def spying_on_higher_order_ops(handler: Handler) -> Iterator[None]:
    """Calls `handler` in place of each higher-order op, with the dispatch modes still active."""

    def dispatch(op: HigherOrderOperator, key: Any, /, *args: Any, **kwargs: Any) -> Any:
        return handler(op, args, kwargs)

    with mock.patch.object(HigherOrderOperator, "dispatch", dispatch), mock.patch.object(torch, "compile", _uncompiled):
        yield


def _uncompiled(model: Any = None, **settings: Any) -> Any:
    return _uncompiled if model is None else model


def call_unseen(op: HigherOrderOperator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Runs the op with torch's own kernel, hidden from every dispatch mode."""
    with (
        mock.patch.object(HigherOrderOperator, "dispatch", _DISPATCH),
        mock.patch.object(torch, "compile", _COMPILE),
        _disable_current_modes(),
        torch.no_grad(),
    ):
        return op(*args, **kwargs)


def _cond(decide: Decide, pred: Any, true_fn: Any, false_fn: Any, operands: Any, **hints: Any) -> tuple[Any, int]:
    taken = decide(pred)
    return (true_fn if taken else false_fn)(*operands), int(taken)


def _while_loop(decide: Decide, cond_fn: Any, body_fn: Any, carried: Any, extra: Any, **hints: Any) -> tuple[Any, int]:
    for turns in range(MOST_TURNS):
        if not decide(cond_fn(*tree_leaves(carried), *extra)):
            return carried, turns
        carried = body_fn(*tree_leaves(carried), *extra)
    raise CaseError(f"a while_loop in the model has not ended after {MOST_TURNS} turns, which is the limit")


def _scan(decide: Decide, combine_fn: Any, init: Any, xs: Any, additional_inputs: Any, **hints: Any) -> tuple[Any, int]:
    """The user's function gives the carry and the outputs apart. A captured one gives them in one flat list."""
    carry, outputs, is_flat = init, [], isinstance(combine_fn, torch.fx.GraphModule)
    for index in range(len(xs[0])):
        result = combine_fn(*tree_leaves(carry), *(x[index] for x in xs), *additional_inputs)
        carry, output = (result[: len(init)], result[len(init) :]) if is_flat else result
        outputs.append(output)
    return ((*carry, *_stacked(outputs)) if is_flat else (carry, _stacked(outputs))), len(outputs)


def _map(decide: Decide, function: Any, xs: Any, extra: Any, **hints: Any) -> tuple[Any, int]:
    outputs = [function(*(x[index] for x in xs), *extra) for index in range(len(xs[0]))]
    return _stacked(outputs), len(outputs)


def _stacked(outputs: list[Any]) -> Any:
    return tree_map(lambda *tensors: None if tensors[0] is None else torch.stack(tensors), *outputs)


def _out_dtype(op: Any, dtype: torch.dtype, *args: Any) -> Any:
    return torch.ops.higher_order.out_dtype.py_kernels[torch._C.DispatchKey.CompositeExplicitAutograd](op, dtype, *args)


#: By torch's name for the op: ours, and a function that gives its result and its `ControlFlow.path`.
CONTROL_FLOW: dict[str, tuple[str, Callable[..., tuple[Any, int]]]] = {
    "cond": ("cond", _cond),
    "while_loop": ("while_loop", _while_loop),
    "scan": ("scan", _scan),
    "map_impl": ("map", _map),
}
#: The ops that decide nothing, each with a function that runs what it wraps.
WRAPPERS: dict[str, Callable[..., Any]] = {
    "invoke_subgraph": lambda subgraph, identifier, *operands: subgraph(*operands),
    "hints_wrapper": lambda body_fn, args, kwargs, hints: body_fn(*args, **kwargs),
    "strict_mode": lambda function, operands: function(*operands),
    "out_dtype": _out_dtype,
}
