"""Maps each kind of change to the code that implements it."""

from collections.abc import Sequence
from typing import Any

from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.remedies import arguments, decomposing, equivalents, operands
from fuzz.remedies.folding import Fold
from fuzz.remedies.indexing import INDEXING_OPS, IndexingAsOps
from fuzz.remedies.modes import Remedy, Rewrite
from fuzz.remedies.writes import WithoutWrites

_REWRITES = {
    RemedyKind.POSITIVE_ARGUMENTS: arguments.positive_arguments,
    RemedyKind.OMITTED_ARGUMENTS: arguments.omitted_arguments,
    RemedyKind.TYPED_SCALARS: arguments.typed_scalars,
    RemedyKind.CONTIGUOUS: operands.contiguous_operands,
    RemedyKind.PROMOTION: operands.promoted_operands,
    RemedyKind.RESULT_CAST: operands.result_cast,
    RemedyKind.LEADING_AXIS: operands.leading_axis,
    RemedyKind.MATRIX_AXES: operands.vectors_as_matrices,
    RemedyKind.BROADCAST: operands.broadcast_operands,
    RemedyKind.FACTORS_APART: arguments.separate_factors,
    RemedyKind.PADDING_APART: arguments.separate_padding,
    RemedyKind.INDEXED_PART: operands.crop_to_index,
    RemedyKind.FLATTEN_FIRST: arguments.flattened_first,
    RemedyKind.RESULT_SHAPE: operands.result_shape,
    RemedyKind.DROP: equivalents.drop_no_op,
    RemedyKind.TWIN: equivalents.equivalent_op,
    RemedyKind.BOOLS_AS_NUMBERS: operands.bools_as_numbers,
    RemedyKind.SCALARS_AS_TENSORS: arguments.scalars_as_tensors,
    RemedyKind.CLAMP_CONSTANT: arguments.within_half_range,
    RemedyKind.DECOMPOSITION: decomposing.decomposed,
    RemedyKind.COMPOSITE_PARTS: decomposing.composite_parts,
    RemedyKind.DECOMPOSITION_AT_ANY_SIZE: decomposing.decomposed_at_any_size,
}
_FOR_ALL_OPS = {RemedyKind.OUT_OF_PLACE: WithoutWrites, RemedyKind.DROP_MARKERS: equivalents.WithoutMarkers}


def remedies_for(changes: Sequence[Change]) -> list[Remedy]:
    """The remedies to pass to `apply_remedies`. Changes to the converter's settings are skipped."""
    return [kind(*args) for kind, *args in _constructions(changes)]


def remedy_sources(changes: Sequence[Change]) -> list[str]:
    """The source of an expression that builds each remedy of `remedies_for`."""
    return [f"{kind.__name__}({', '.join(map(_source, args))})" for kind, *args in _constructions(changes)]


def _source(argument: Any) -> str:
    return f'"{argument}"' if isinstance(argument, str) else argument.__name__


def _constructions(changes: Sequence[Change]) -> list[tuple[Any, ...]]:
    """Each remedy's class and arguments, without duplicates."""
    rewrites = [change for change in changes if change.kind not in SETTINGS]
    constructions = [_construction(change) for change in rewrites]
    if any(change.subject in INDEXING_OPS for change in rewrites):
        constructions.insert(0, (IndexingAsOps,))
    return list(dict.fromkeys(constructions))


def _construction(change: Change) -> tuple[Any, ...]:
    if change.kind in _FOR_ALL_OPS:
        return (_FOR_ALL_OPS[change.kind],)
    if not change.subject.isidentifier():
        raise ValueError(f"{change.subject!r} is not the name of an op")
    if change.kind == RemedyKind.FOLD:
        return Fold, change.subject
    return Rewrite, change.subject, _REWRITES[change.kind]
