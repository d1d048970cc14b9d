"""`PYTHONPATH=scripts python -m opinfo` records the samples, and rewrites the pool that the package ships."""

import random
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from benchmarks.libraries import library_folder
from torch.utils._pytree import tree_leaves

from fuzz.case.document import format_needed, to_line
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import parse_case
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.reducer.layout import without_strides
from fuzz.sources.fitting import checked_run, described
from fuzz.sources.opinfo.source import POOL
from fuzz.sources.pool import Sample, write_pool
from opinfo.left_out import is_left_out

#: How many samples of an OpInfo are kept at most. A few have many hundreds, which differ little.
_MOST = {torch.float32: 60, torch.int32: 12, torch.bool: 4}
_MOST_ELEMENTS = 2048
_MOST_RESULTS = 6


class _Calling(torch.nn.Module):
    def __init__(self, info: Any) -> None:
        super().__init__()
        self.forward = info.op
        self.eval()


def samples_of(info: Any) -> Iterator[Sample]:
    for dtype, most in _MOST.items():
        given = list(info.sample_inputs("cpu", dtype)) if info.supports_dtype(dtype, "cpu") else []
        for call in random.Random(0).sample(given, min(most, len(given))):
            if sample := _recorded(info, (call.input, *call.args), call.kwargs):
                yield sample


def _recorded(info: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sample | None:
    """None unless a case can hold the whole call, and gives the same as the call did."""
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if not tensors or any(tensor.layout != torch.strided or tensor.numel() > _MOST_ELEMENTS for tensor in tensors):
        return None
    try:
        recording = record_model(FlatModule(_Calling(info), args, kwargs))
        case = parse_case(to_line(_tidied(recording.case)))
    except (CaseError, TypeError):  # an argument that JSON cannot hold
        return None
    if format_needed(case) > 2:  # a campaign's cases run on every backend
        return None
    if recording.limits or not case.steps or any(len(step.outs) > _MOST_RESULTS for step in case.steps):
        return None
    torch.manual_seed(len(tensors))  # a random op would now give something else
    eager = checked_run(case)
    if eager is None or not all(map(_same, eager.outputs, recording.outputs)):
        return None
    return described(info.full_name, _group(info), case, eager, to_line(case).encode())


def _tidied(case: Case) -> Case:
    read = {name for step in case.steps for name in step.operands} | set(case.outputs)
    tensors = {name: replace(tensor, requires_grad=False) for name, tensor in case.tensors.items() if name in read}
    return without_strides(replace(case, tensors=tensors))


def _same(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    return ours.shape == theirs.shape and ours.dtype == theirs.dtype and torch.allclose(ours, theirs, 1e-4, 1e-4)


def _group(info: Any) -> str:
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo

    if isinstance(info, (UnaryUfuncInfo, BinaryUfuncInfo)):
        return "elementwise"
    if isinstance(info, ReductionOpInfo):
        return "reductions"
    return "layers" if info.name.startswith(("nn.", "grid_sampler", "_upsample")) else "other"


def main() -> None:
    sys.path.append(str(library_folder()))  # torch's test code imports expecttest
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    infos = [info for info in op_db if not is_left_out(info.full_name)]
    samples = [sample for info in infos for sample in samples_of(info)]
    write_pool(POOL, samples)
    print(f"kept {len(samples)} samples of {len({op for sample in samples for op in sample.ops})} overloads")


main()
