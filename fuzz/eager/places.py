"""Finds the source line in a user's code from which an op is called."""

import contextlib
import functools
import itertools
import os
import sys
from pathlib import Path
from types import CodeType, FrameType

import torch

_TORCH = Path(torch.__file__).parent
_INTERNAL_PREFIXES = (
    f"{_TORCH}/",
    f"{Path(__file__).parent.parent}/",
    "<frozen",
    "<eval_with_key",
    contextlib.__file__,
)
_TORCH_LAYERS, _MODULE_BASE_FILE = f"{_TORCH}/nn/modules/", f"{_TORCH}/nn/modules/module.py"


def users_line() -> str:
    """`file:line` of the innermost frame that is neither torch's nor ours. Empty if there is none."""
    frame = _caller(include_torch_layers=False)
    return "" if frame is None else f"{short_path(frame.f_code.co_filename)}:{frame.f_lineno}"


def call_site() -> str:
    """A key for the current call's position in the source. It has columns, and looks inside torch's own layers."""
    frame = _caller(include_torch_layers=True)
    return "" if frame is None else _site(frame.f_code, frame.f_lasti)


def short_path(path: str) -> str:
    return path.partition("site-packages/")[2] or min(path, os.path.relpath(path), key=len)


def is_user_file(path: str) -> bool:
    return not path.startswith(_INTERNAL_PREFIXES)


def _caller(include_torch_layers: bool) -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        path = frame.f_code.co_filename
        if is_user_file(path) or (
            include_torch_layers and path.startswith(_TORCH_LAYERS) and path != _MODULE_BASE_FILE
        ):
            break
        frame = frame.f_back
    return frame


@functools.cache
def _site(code: CodeType, offset: int) -> str:
    return f"{code.co_filename}:{next(itertools.islice(code.co_positions(), offset // 2, None))}"
