"""Saves the seconds that XNNPACK's quantiser spends on a small program. Its choices stay the same.

A reproducer runs without these.
"""

import contextlib
import copy
from collections.abc import Hashable, Iterator
from typing import Any
from unittest import mock

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer_utils as annotators
from torchao.quantization.pt2e import HistogramObserver  # type: ignore[import-not-found]

_export_pattern = annotators._get_aten_graph_module_for_pattern
_search, _cumsum = HistogramObserver._non_linear_param_search, torch.cumsum
_patterns: dict[Hashable, Any] = {}


@contextlib.contextmanager
def shortcuts() -> Iterator[None]:
    with (
        mock.patch.object(annotators, _export_pattern.__name__, _remembered_pattern),
        mock.patch.object(HistogramObserver, _search.__name__, _quick_search),
    ):
        yield


def _remembered_pattern(pattern: Any, inputs: tuple[torch.Tensor, ...], *args: Any) -> Any:
    """The quantiser exports the same twelve patterns of a convolution and a batch norm for every program."""
    closure = tuple(cell.cell_contents for cell in pattern.fn.__closure__)
    key = pattern.fn.__code__, closure, tuple(tensor.shape for tensor in inputs), args
    if key not in _patterns:
        _patterns[key] = _export_pattern(pattern, inputs, *args)
    return copy.deepcopy(_patterns[key])  # the matcher edits its pattern


def _quick_search(observer: Any) -> Any:
    """The search for a range reads elements of a running sum up to 100,000 times. NumPy compares in float32 too."""
    with mock.patch.object(torch, "cumsum", lambda *args, **kwargs: _cumsum(*args, **kwargs).numpy()):
        return _search(observer)
