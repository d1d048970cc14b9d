"""Maps each kind of change to the code that implements it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.remedies import arguments, decomposing, equivalents, formulas, operands
from fuzz.remedies.applying import Replace
from fuzz.remedies.calls import MODULES
from fuzz.remedies.folding import with_constants_folded
from fuzz.remedies.indexing import INDEXING_OPS, read_by_ops, write_by_ops
from fuzz.remedies.modes import Forward, Remedy, Rewrite, Written, running
from fuzz.remedies.writes import without_writes

#: Each rewrite, and how the name of its function ends.
_REWRITES = {
    RemedyKind.POSITIVE_ARGUMENTS: (arguments.positive_arguments, "with_positive_arguments"),
    RemedyKind.OMITTED_ARGUMENTS: (arguments.omitted_arguments, "with_every_argument"),
    RemedyKind.TYPED_SCALARS: (arguments.typed_scalars, "with_typed_scalars"),
    RemedyKind.CONTIGUOUS: (operands.contiguous_operands, "on_contiguous_operands"),
    RemedyKind.PROMOTION: (operands.promoted_operands, "on_cast_operands"),
    RemedyKind.RESULT_CAST: (operands.result_cast, "then_cast"),
    RemedyKind.LEADING_AXIS: (operands.leading_axis, "with_a_leading_axis"),
    RemedyKind.MATRIX_AXES: (operands.vectors_as_matrices, "of_matrices"),
    RemedyKind.BROADCAST: (operands.broadcast_operands, "on_expanded_operands"),
    RemedyKind.FACTORS_APART: (arguments.separate_factors, "with_separate_factors"),
    RemedyKind.PADDING_APART: (arguments.separate_padding, "with_separate_padding"),
    RemedyKind.INDEXED_PART: (operands.crop_to_index, "on_cropped_source"),
    RemedyKind.FLATTEN_FIRST: (arguments.flattened_first, "of_flattened"),
    RemedyKind.RESULT_SHAPE: (operands.result_shape, "then_reshape"),
    RemedyKind.DROP: (equivalents.drop_no_op, "simplified"),
    RemedyKind.TWIN: (equivalents.equivalent_op, "by_equivalent_op"),
    RemedyKind.BOOLS_AS_NUMBERS: (operands.bools_as_numbers, "with_casts"),
    RemedyKind.SCALARS_AS_TENSORS: (arguments.scalars_as_tensors, "with_tensor_operands"),
    RemedyKind.CLAMP_CONSTANT: (arguments.within_half_range, "within_fp16"),
    RemedyKind.COPY_BACK: (equivalents.copied_back, "by_copy"),
    RemedyKind.RETURNED_VALUE: (equivalents.returned_value, "out_of_place"),
    RemedyKind.DEFINITION: (formulas.from_definition, "from_definition"),
    RemedyKind.DECOMPOSITION: (decomposing.decomposed, "decomposed"),
    RemedyKind.COMPOSITE_PARTS: (decomposing.composite_parts, "in_parts"),
    RemedyKind.DECOMPOSITION_AT_ANY_SIZE: (decomposing.decomposed_at_any_size, "by_torchs_decomposition"),
    RemedyKind.DECOMPOSITION_IN_FULL: (decomposing.decomposed_in_full, "written_out"),
}
_MARKERS = ("enter_new", "enter_new.default", "exit._RecordFunction")


@dataclass
class _Expression(Remedy):
    """A remedy that needs nothing from the model's calls. The search evaluates the expression that a script has."""

    source: str
    bakes_sizes: bool = False

    def forward_of(self, model: torch.nn.Module) -> Forward:
        helpers = (Replace, with_constants_folded, without_writes)
        scope: dict[str, Any] = MODULES | {"model": model} | {helper.__name__: helper for helper in helpers}
        forward: Forward = eval(self.source, scope)
        return forward

    def written(self, later: Sequence[Remedy]) -> Written:
        return Written((), (self.source,), self.bakes_sizes)


@dataclass
class _Indexing(Remedy):
    """A script has it only if a later remedy changes one of the ops that it calls."""

    method: str
    is_needed: bool  # for a remedy that does not note its calls

    @property
    def by_ops(self) -> Callable[..., Any]:
        return write_by_ops if self.method == "__setitem__" else read_by_ops

    def forward_of(self, model: torch.nn.Module) -> Forward:
        def marked(*args: Any) -> Any:
            with running(self.method):
                return self.by_ops(*args)

        return Replace(marked, [getattr(torch.Tensor, self.method)])(model.forward)

    def written(self, later: Sequence[Remedy]) -> Written:
        is_used = any(item.body and self.method in item.within for remedy in later for item in remedy.seen or ())
        wrapper = f"Replace({self.by_ops.__name__}, [torch.Tensor.{self.method}])(model.forward)"
        return Written((), (wrapper,) if is_used or self.is_needed else ())


def remedies_for(changes: Sequence[Change]) -> list[tuple[Change, Remedy]]:
    """The remedies to pass to `apply_remedies`, each with its change. Changes to the converter's settings have none."""
    found: dict[Any, tuple[Change, Remedy]] = {}
    for change in (change for change in changes if change.kind not in SETTINGS):
        if not change.subject.isidentifier():
            raise ValueError(f"{change.subject!r} is not the name of an op")
        if change.subject in INDEXING_OPS and (change.kind in _REWRITES or change.subject not in ("copy_", "fill_")):
            method = "__setitem__" if change.subject.endswith("_") else "__getitem__"
            found = {method: (change, _Indexing(method, is_needed=change.kind not in _REWRITES))} | found
        is_for_all_ops = change.kind in (RemedyKind.OUT_OF_PLACE, RemedyKind.DROP_MARKERS)
        found.setdefault(change.kind if is_for_all_ops else change, (change, _remedy(change)))
    return list(found.values())


def _remedy(change: Change) -> Remedy:
    if change.kind == RemedyKind.OUT_OF_PLACE:
        return _Expression("without_writes(model)", bakes_sizes=True)
    if change.kind == RemedyKind.FOLD:
        return _Expression(f'with_constants_folded(model.forward, "{change.subject}")', bakes_sizes=True)
    if change.kind == RemedyKind.DROP_MARKERS:
        markers = ", ".join(f"torch.ops.profiler._record_function_{name}" for name in _MARKERS)
        return _Expression(f"Replace(lambda *_: True, [{markers}])(model.forward)")
    rewrite, ending = _REWRITES[change.kind]
    return Rewrite(change.subject, rewrite, f"{change.subject.strip('_')}_{ending}")
