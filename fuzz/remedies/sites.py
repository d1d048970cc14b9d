"""Finds the expression in a user's own file that called a torch function."""

import itertools
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from fuzz.eager.places import is_own_file

_TORCH = torch.__file__.removesuffix("__init__.py")
#: Frames between a call and the mode that sees it. Any other code of torch's, such as a layer, makes its own calls.
_PASSING_ON = (
    *(_TORCH + name for name in ("overrides", "nn/functional", "functional", "_tensor.", "_jit_internal", "_ops")),
    *(_TORCH + name for name in ("_export/", "fx/", "utils/")),
    __file__.removesuffix("sites.py"),
)


@dataclass(frozen=True, eq=False)
class Site:
    path: str
    position: tuple[Any, ...]  # first line, last line, first column and last column, as `co_positions` has them
    func: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def users_site(func: Any, args: Any, kwargs: dict[str, Any]) -> Site | None:
    """None if a library made the call."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_PASSING_ON):
        frame = frame.f_back
    if frame is None or not is_own_file(frame.f_code.co_filename):
        return None
    position = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return Site(frame.f_code.co_filename, position, func, tuple(args), kwargs)
