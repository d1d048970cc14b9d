"""Caches the tables that torch builds anew for every `run_decompositions`, though no program changes them.

Each call lists all composite ops twice, and gives each of about a thousand a dozen temporary kernels. That is most of
the time that a small program takes to lower. Torch's own code makes every table that is kept here.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_impls import op_implementations_dict as fake_rules
from torch.export import decomp_utils, exported_program

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_collect = exported_program._collect_all_valid_cia_ops
_override = exported_program._override_composite_implicit_decomp


class _Kernels(NamedTuple):
    """One op's kernels before and during a decomposition."""

    op: Any  # holding it keeps its id from being reused
    before: dict[Any, Any]
    during: dict[Any, Any]
    fake_rule: Callable[..., Any]


_kernels: dict[int, _Kernels] = {}  # by the op's id, since its hash is computed in Python


def keep() -> None:
    vars(decomp_utils)[_collect.__name__] = _composite_ops
    vars(exported_program).update(
        {
            _collect.__name__: _composite_ops,
            _override.__name__: _overridden,
            "_is_preservable_cia_op": functools.cache(exported_program._is_preservable_cia_op),
        }
    )


def _composite_ops() -> set[Any]:
    return set(_ops_among(len(torch._C._dispatch_get_registrations_for_dispatch_key(_COMPOSITE.name))))


@functools.lru_cache(maxsize=1)
def _ops_among(registered: int) -> set[Any]:
    """The number of registrations is the cache key, so ops that are registered later are found."""
    return _collect()


@contextlib.contextmanager
def _overridden(decompositions: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """Each op's own table is set aside, untouched, and a copy of the kept one takes its place."""
    set_aside = []
    try:
        for op, decomposition in decompositions.items():
            kept = _kernels.get(id(op))
            if kept is None or kept.before != op.py_kernels:
                kept = _kernels[id(op)] = _made_by_torch(op, decomposition)
            set_aside.append((op, op.py_kernels))
            op.py_kernels = kept.during.copy()
            op.py_kernels[_COMPOSITE] = decomposition
            op._dispatch_cache.clear()
            fake_rules.setdefault(op, kept.fake_rule)
        yield
    finally:
        for op, kernels in set_aside:
            op.py_kernels = kernels
            op._dispatch_cache.clear()
            fake_rules.pop(op, None)


def _made_by_torch(op: Any, decomposition: Callable[..., Any]) -> _Kernels:
    before = dict(op.py_kernels)
    with _override({op: decomposition}):
        return _Kernels(op, before, dict(op.py_kernels), fake_rules[op])
