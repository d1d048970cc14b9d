"""The code that each kind of change stands for."""

from collections.abc import Sequence
from typing import Any

from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.remedies import arguments, decomposing, operands, twins
from fuzz.remedies.folding import Fold
from fuzz.remedies.indexing import INDEXING_OPS, IndexingAsOps
from fuzz.remedies.modes import Remedy, Rewrite
from fuzz.remedies.writes import WithoutWrites

_REWRITES = {
    RemedyKind.POSITIVE_ARGUMENTS: arguments.positive_arguments,
    RemedyKind.OMITTED_ARGUMENTS: arguments.omitted_arguments,
    RemedyKind.TYPED_SCALARS: arguments.typed_scalars,
    RemedyKind.PROMOTION: operands.promoted_operands,
    RemedyKind.RESULT_CAST: operands.result_cast,
    RemedyKind.LEADING_AXIS: operands.leading_axis,
    RemedyKind.MATRIX_AXES: operands.vectors_as_matrices,
    RemedyKind.BROADCAST: operands.broadcast_operands,
    RemedyKind.FACTORS_APART: arguments.factors_apart,
    RemedyKind.PADDING_APART: arguments.padding_apart,
    RemedyKind.INDEXED_PART: operands.only_what_is_indexed,
    RemedyKind.FLATTEN_FIRST: arguments.flattened_first,
    RemedyKind.RESULT_SHAPE: operands.result_shape,
    RemedyKind.DROP: twins.without_what_does_nothing,
    RemedyKind.TWIN: twins.twin,
    RemedyKind.BOOLS_AS_NUMBERS: operands.bools_as_numbers,
    RemedyKind.SCALARS_AS_TENSORS: arguments.scalars_as_tensors,
    RemedyKind.CLAMP_CONSTANT: arguments.within_half_range,
    RemedyKind.DECOMPOSITION: decomposing.decomposed,
    RemedyKind.COMPOSITE_PARTS: decomposing.composite_parts,
    RemedyKind.DECOMPOSITION_AT_ANY_SIZE: decomposing.decomposed_at_any_size,
}
_FOR_ALL_OPS = {RemedyKind.OUT_OF_PLACE: WithoutWrites, RemedyKind.DROP_MARKERS: twins.WithoutMarkers}


def remedies_for(changes: Sequence[Change]) -> list[Remedy]:
    """For `apply_remedies`. Settings are left out."""
    return [kind(*args) for kind, *args in _constructions(changes)]


def remedy_sources(changes: Sequence[Change]) -> list[str]:
    """An expression for each of `remedies_for`."""
    return [f"{kind.__name__}({', '.join(map(_source, args))})" for kind, *args in _constructions(changes)]


def _source(argument: Any) -> str:
    return f'"{argument}"' if isinstance(argument, str) else argument.__name__


def _constructions(changes: Sequence[Change]) -> list[tuple[Any, ...]]:
    rewrites = [each for each in changes if each.kind not in SETTINGS]
    indexes = any(each.subject in INDEXING_OPS for each in rewrites)
    return list(dict.fromkeys([*[(IndexingAsOps,)] * indexes, *map(_construction, rewrites)]))


def _construction(change: Change) -> tuple[Any, ...]:
    if change.kind in _FOR_ALL_OPS:
        return (_FOR_ALL_OPS[change.kind],)
    if not change.subject.isidentifier():
        raise ValueError(f"{change.subject!r} is not the name of an op")
    if change.kind == RemedyKind.FOLD:
        return Fold, change.subject
    return Rewrite, change.subject, _REWRITES[change.kind]
