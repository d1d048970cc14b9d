"""Finds the source line in a user's code from which an op is called, while it runs or from what a capture kept."""

import contextlib
import functools
import itertools
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FrameType

import torch
from torch.fx import GraphModule, Node

_TORCH, _OURS = Path(torch.__file__).parent, Path(__file__).parent.parent
_GRAPH_CODE = "<eval_with_key"  # how the file name of a `GraphModule`'s generated code starts
_INTERNAL_PREFIXES = (f"{_TORCH}/", f"{_OURS}/", "<frozen", "<remedy>", _GRAPH_CODE, contextlib.__file__)
_GENERATED = "<string>"  # torch wraps the body of a branch or a loop in such code
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}/"
_OTHER_TORCH = "-packages/torch/"  # a saved program has the paths of the machine that exported it
_TORCH_LAYERS, _MODULE_BASE_FILE = f"{_TORCH}/nn/modules/", f"{_TORCH}/nn/modules/module.py"
_MODEL_CALLER = f"{_OURS}/eager/models.py"  # frames outside it, such as a test's, are not the model's
_TRACER = "/torch/jit/_trace.py"
_PYTHON_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TRACED_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_PLACE = re.compile(r"(.+?:\d+)(?: \(.*\))?")
_ASSIGNED = re.compile(r"\s*(\w+)(?::[^=]*)? = ")


def users_line() -> str:
    """`file:line` of the innermost frame that is neither torch's nor ours. Empty if there is none.

    In an exported program, it is the line that export noted for the running node.
    """
    caller = _caller(include_torch_layers=False)
    if isinstance(caller, Node):
        return _line_of_node(caller)
    return "" if caller is None else f"{short_path(caller.f_code.co_filename)}:{caller.f_lineno}"


def users_place(module: str) -> str:
    """`users_line` with the running module, as `file:line (module)`. An exported program knows its own modules."""
    caller = _caller(include_torch_layers=False)
    return place_of_node(caller) if isinstance(caller, Node) else place_text(users_line(), module)


def call_site() -> str:
    """A key for the current call's position in the source. It has columns, and looks inside torch's own layers."""
    caller = _caller(include_torch_layers=True)
    if isinstance(caller, Node):
        return f"{_line_of_node(caller)}:{caller.name}"
    return "" if caller is None else _site(caller.f_code, caller.f_lasti)


def place_text(line: str, module: str) -> str:
    return f"{line} ({module})" if line and module else line or module


def line_of(place: str) -> str:
    """The `file:line` in a `place_text`. Empty if it only names a module."""
    match = _PLACE.fullmatch(place)
    return match[1] if match else ""


def place_of_node(node: Node) -> str:
    """The user's line and module for a node of an exported graph."""
    path, kind = next(reversed((node.meta.get("nn_module_stack") or {}).values()), ("", ""))
    name = getattr(kind, "__name__", kind).rpartition(".")[2]
    is_ours = str(kind).startswith(f"{_OURS.name}.")
    return place_text(_line_of_node(node), "" if is_ours else f"{path}: {name}" if path else name)


def line_in_script(source_range: str) -> str:
    """The user's line for a TorchScript node. A trace keeps the Python stack, and a script its own position."""
    stack = itertools.takewhile(lambda frame: not frame[0].endswith(_TRACER), _TRACED_FRAME.findall(source_range))
    return _first_users_line([*stack, *_PYTHON_FRAME.findall(source_range)])


def line_of_error(error: BaseException) -> str:
    """The user's innermost line in the exception's traceback. Empty if there is none."""
    frames = traceback.walk_tb(error.__traceback__)
    return _first_users_line([(frame.f_code.co_filename, str(line)) for frame, line in frames][::-1])


def short_path(path: str) -> str:
    return path.partition("site-packages/")[2] or min(path, os.path.relpath(path), key=len)


def is_user_file(path: str) -> bool:
    return not path.startswith(_INTERNAL_PREFIXES) and _OTHER_TORCH not in path


def is_own_file(path: str) -> bool:
    """Whether the user can edit it: it belongs to no installed package, and not to Python."""
    is_source = is_user_file(path) and not _is_pythons(path) and os.path.isfile(path)
    return is_source and not any(map(_holds_packages, Path(path).absolute().parents))


@functools.cache
def _holds_packages(folder: Path) -> bool:
    return folder.name.endswith("-packages") or any(folder.glob("*.dist-info"))


def _line_of_node(node: Node) -> str:
    return _first_users_line(reversed(_PYTHON_FRAME.findall(node.meta.get("stack_trace") or "")))


def _first_users_line(frames: Iterable[tuple[str, str]]) -> str:
    in_files = ((path, line) for path, line in frames if is_user_file(path) and not _is_pythons(path))
    return next((f"{short_path(path)}:{line}" for path, line in in_files), "")


def _is_pythons(path: str) -> bool:
    return path == _GENERATED or (path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path)


def _caller(include_torch_layers: bool) -> FrameType | Node | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and (path := frame.f_code.co_filename) != _MODEL_CALLER:
        if path.startswith(_GRAPH_CODE) and (node := _running_node(frame)):
            return node
        if is_user_file(path) or (
            include_torch_layers and path.startswith(_TORCH_LAYERS) and path != _MODULE_BASE_FILE
        ):
            return frame
        frame = frame.f_back
    return None


def _running_node(frame: FrameType) -> Node | None:
    """The node that a `GraphModule` is running, if it knows where it came from. Each line of its code is one node."""
    module = frame.f_locals.get("self")
    assigned = _ASSIGNED.match(linecache.getline(frame.f_code.co_filename, frame.f_lineno))
    node = _nodes_by_name(module).get(assigned[1]) if assigned and isinstance(module, GraphModule) else None
    return node if node and place_of_node(node) else None


@functools.lru_cache(maxsize=8)  # a program and its branches
def _nodes_by_name(module: GraphModule) -> dict[str, Node]:
    return {node.name: node for node in module.graph.nodes}


@functools.cache
def _site(code: CodeType, offset: int) -> str:
    return f"{code.co_filename}:{next(itertools.islice(code.co_positions(), offset // 2, None))}"
