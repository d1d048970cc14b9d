"""Cuts a traced or scripted module. Its inputs and attributes stay as they are."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from fuzz.backends.cutting.request import CapturedOp
from fuzz.eager.capturing import nested_for
from fuzz.eager.places import line_in_script, place_text

_CONTROL_FLOW = {"prim::If": "if", "prim::Loop": "loop"}
_UNPACKING = ("prim::ListUnpack", "prim::TupleUnpack")
_PACKING = ("prim::ListConstruct", "prim::TupleConstruct", "prim::DictConstruct")


class ScriptGraph:
    def __init__(self, module: Any) -> None:
        self._module, self._graph = module, module.forward.graph
        self._submodules = dict(module.named_modules())
        torch._C._jit_pass_inline(self._graph)
        torch._C._jit_pass_dce(self._graph)
        self._sizes: set[Any] = set()  # a trace computes with sizes as 0-dim tensors
        for node in self._graph.nodes():
            tensors = [
                value for value in node.inputs() if _is_tensor(value) and value.node().kind() != "prim::Constant"
            ]
            if node.kind() == "prim::NumToTensor" or (tensors and self._sizes.issuperset(tensors)):
                self._sizes.update(value for value in node.outputs() if _is_tensor(value) and not value.type().dim())
        self._ops = [node for node in self._graph.nodes() if self._is_op(node)]

    def ops(self) -> list[CapturedOp]:
        return list(map(self._described, self._ops))

    def keep_first(self, count: int) -> list[int | None]:
        """As `ExportedGraph.keep_first`."""
        graph, nodes = self._graph, list(self._graph.nodes())
        producers: dict[Any, int | None] = {
            value: index for index, node in enumerate(self._ops[:count]) for value in node.outputs()
        }
        for node in nodes:
            if node.kind() in _UNPACKING and node.input() in producers:
                producers.update(dict.fromkeys(node.outputs(), producers[node.input()]))
        later = nodes[nodes.index(self._ops[count - 1]) + 1 if count else 0 :]
        removed = [
            node for node in later if node.kind() != "prim::GetAttr" and producers.keys().isdisjoint(node.outputs())
        ]
        read = {value for node in [*removed, graph.return_node()] for value in _values_read(node)}
        for value in [value for value in producers if value in read and value.type().kind() == "TupleType"]:
            items = graph.appendNode(graph.create("prim::TupleUnpack", [value], len(value.type().elements()))).outputs()
            for item, kind in zip(items, value.type().elements(), strict=True):
                producers[item.setType(kind)] = producers[value]
                read.add(item)
        results = [value for value in producers if _is_tensor(value)]
        live = [value for value in results if value in read] or results[-1:]
        # A state must still be read, since the converter's arguments may name it.
        states = self._written_buffers()
        copied = states if live or states else [value for value in graph.inputs() if _is_tensor(value)][:1]
        outputs = [*map(self._as_real, live), *(graph.insert("aten::clone", [value]) for value in copied)]

        packed = graph.appendNode(graph.create("prim::TupleConstruct", outputs))
        packed.output().setType(torch._C.TupleType([value.type() for value in outputs]))
        graph.eraseOutput(0)
        graph.registerOutput(packed.output())
        for node in reversed(removed):
            node.destroy()
        torch._C._jit_pass_dce(graph)
        return [producers[value] for value in live] + [None] * len(copied)

    def on_torch(self) -> Callable[..., Sequence[torch.Tensor]]:
        """The module's own `forward` may have been compiled before the cut."""
        function = torch._C._create_function_from_graph("cut", self._graph.copy())
        return lambda *inputs: function(self._module._c, *nested_for(self._module, inputs))

    def _is_op(self, node: Any) -> bool:
        if node.kind().startswith("prim::") and node.kind() not in (*_CONTROL_FLOW, "prim::PythonOp"):
            return False
        return any("Tensor" in value.type().annotation_str and value not in self._sizes for value in node.outputs())

    def _as_real(self, value: Any) -> Any:
        dtype = value.type().dtype()
        return self._graph.insert("aten::view_as_real", [value]) if dtype and dtype.is_complex else value

    def _written_buffers(self) -> list[Any]:
        """The attributes that an in-place op writes to, directly or through views."""
        written = []
        for node in self._graph.nodes():
            if node.kind().endswith("_") and not node.kind().endswith("__") and node.inputsSize():
                value = node.inputsAt(0)
                while _aliases_operand(value.node()):
                    value = value.node().inputsAt(0)
                written.append(value)
        return [value for value in dict.fromkeys(written) if value.node().kind() == "prim::GetAttr"]

    def _described(self, node: Any) -> CapturedOp:
        bodies = [[self._described(inner) for inner in block.nodes() if self._is_op(inner)] for block in node.blocks()]
        return CapturedOp(_name(node), place_text(line_in_script(node.sourceRange()), self._module_of(node)), bodies)

    def _module_of(self, node: Any) -> str:
        """A trace has a scope, as `__module.a/__module.a.b`. A script has a hierarchy, as `a(Block).b(Linear)`."""
        path = node.scopeName().rpartition("/")[2].removeprefix("__module").lstrip(".")
        path = path or ".".join(filter(None, (part.partition("(")[0] for part in node.getModuleHierarchy().split("."))))
        module = self._submodules.get(path) if path else None
        return "" if module is None else f"{path}: {module.original_name}"


def _name(node: Any) -> str:
    return _CONTROL_FLOW.get(node.kind()) or node.kind().partition("::")[2]


def _is_tensor(value: Any) -> bool:
    return isinstance(value.type(), torch._C.TensorType)


def _aliases_operand(node: Any) -> bool:
    if not node.kind().startswith("aten::") or node.schema() == "(no schema)":
        return False
    return any(result.alias_info for result in torch._C.parse_schema(node.schema()).returns)


def _values_read(node: Any) -> Iterator[Any]:
    """Also those that the node's blocks read, and those inside the lists that it reads."""
    for value in node.inputs():
        yield value
        if value.node().kind() in _PACKING:
            yield from _values_read(value.node())
    for block in node.blocks():
        for inner in (*block.nodes(), block.returnNode()):
            yield from _values_read(inner)
