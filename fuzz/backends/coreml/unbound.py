"""Finds out whether a conversion failed on a value for which the converter had made no tensor.

The torch frontend lowers some ops only in part, and raises nothing there. The first op that reads the missing result
then fails, each with an error of its own. The converter's state at the failure tells those from unrelated bugs.
"""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

from coremltools.converters.mil.mil import Var, types
from torch.utils._pytree import tree_leaves

#: These read a result that is not one tensor by design: one item of a pair, or the parts of an affine grid.
_PICKS_ITEM, _SAMPLES_GRID = "getitem", "grid_sampler"


def unbound_in(error: BaseException) -> tuple[str, ...]:
    """The torch ops that left no tensor for the node that failed, or for a node that it is computed from."""
    frames = _frames_of(error)
    for frame in reversed(frames):
        variables = frame.f_locals
        if frame.f_code.co_name == "convert_nodes" and "node" in variables:
            return _upstream(variables["context"], variables["graph"], variables["node"])
        converter: Any = variables.get("self")
        if frame.f_code.co_name == "convert" and type(converter).__name__ == "TorchConverter":
            reads_outputs = "graph_outputs" in variables or frames[-1].f_code.co_name == "__getitem__"
            names = converter.graph.outputs if reads_outputs else []
            return tuple(sorted(set(_without_tensor(converter.context, _producers(converter.graph), names))))
    return ()


def failing_output(error: BaseException) -> int | None:
    """The index of an output that is computed from the torch op on which the frontend failed."""
    for frame in _frames_of(error):
        if frame.f_code.co_name == "convert_nodes" and "node" in frame.f_locals:
            graph, reached = frame.f_locals["graph"], set(frame.f_locals["node"].outputs)
            for node in graph.nodes:
                if any(isinstance(name, str) and name in reached for name in tree_leaves(node.inputs)):
                    reached.update(node.outputs)
            return next((index for index, name in enumerate(graph.outputs) if name in reached), None)
    return None


def _frames_of(error: BaseException) -> list[FrameType]:
    while error.__cause__ is not None:
        error = error.__cause__
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__) if "coremltools" in frame.f_code.co_filename]


def _upstream(context: Any, graph: Any, failed: Any) -> tuple[str, ...]:
    producers = _producers(graph)
    kinds = {producers[name].kind for name in failed.inputs[:1] if failed.kind == _PICKS_ITEM and name in producers}
    nodes, visited = [failed], set(failed.outputs)
    for node in nodes:
        names = [name for name in tree_leaves(node.inputs) if isinstance(name, str) and name in producers]
        if not node.kind.startswith((_PICKS_ITEM, _SAMPLES_GRID)):
            kinds.update(_without_tensor(context, producers, names))
        nodes += [producers[name] for name in names if name not in visited]
        visited.update(names)
    return tuple(sorted(kinds))


def _producers(graph: Any) -> dict[str, Any]:
    return {name: node for node in graph.nodes if node.kind != "constant" for name in node.outputs}


def _without_tensor(context: Any, producers: Mapping[str, Any], names: Sequence[str]) -> Iterator[str]:
    for name in names:
        if name in producers and (name not in context or not _is_tensor(context[name])):
            yield producers[name].kind


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Var) and value.sym_type != types.str
