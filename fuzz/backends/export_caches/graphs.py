"""Saves torch.fx from repeating two chores after each of the dozens of passes that a lowering makes over a graph.

Every pass still runs, and gets the same graphs, with the same metadata and the same code.
"""

import functools
from types import CodeType

from torch.fx import graph_module, traceback

_SOURCES_KEPT = 64  # a lowering compiles a few different texts, most of them many times


def keep() -> None:
    # A node's history is never changed once it is made, yet each pass copies all of it, so the cost is quadratic.
    history: type = traceback.NodeSource
    setattr(history, "__deepcopy__", lambda source, memo: source)  # noqa: B010 - the class declares no such method
    vars(graph_module)["compile"] = _compile


def _compile(source: str, filename: str, mode: str, **options: bool) -> CodeType:
    return _in_file(_compiled(source, mode, **options), filename)


@functools.lru_cache(maxsize=_SOURCES_KEPT)
def _compiled(source: str, mode: str, **options: bool) -> CodeType:
    code: CodeType = compile(source, "<graph>", mode, **options)
    return code


def _in_file(code: CodeType, filename: str) -> CodeType:
    constants = tuple(_in_file(item, filename) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=filename, co_consts=constants)
