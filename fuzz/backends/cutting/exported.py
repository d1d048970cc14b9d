"""Cuts an `ExportedProgram`. Its inputs, its parameters' names and its dynamic shapes stay as they are."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument
from torch.fx import Node
from torch.utils._pytree import tree_leaves, tree_structure, tree_unflatten

from fuzz.backends.cutting.bodies import bodies_of, drop_unused_bodies, inline, inline_blocks
from fuzz.backends.cutting.request import CapturedOp
from fuzz.eager.places import place_of_node


class ExportedGraph:
    def __init__(self, program: Any, inlined: Sequence[tuple[int, int]] = ()) -> None:
        self._program, self._graph = program, program.graph
        self._ops = self._find_ops()
        for op, body in inlined:
            inline(self._ops[op], body)
            self._ops = self._find_ops()

    def ops(self) -> list[CapturedOp]:
        return list(map(_described, self._ops))

    def keep_first(self, count: int) -> list[int | None]:
        """Cuts the program. Returns, for each new output, the index of the op that computes it."""
        producers, (*nodes, end) = self._results_of(self._ops[:count]), self._graph.nodes
        later = nodes[nodes.index(self._ops[count - 1]) + 1 if count else 0 :]
        removed = _without_needed([node for node in later if node.op != "placeholder"], producers)
        gone, results = {*removed, end}, list(filter(_is_tensor, producers))
        live = [node for node in results if not gone.isdisjoint(node.users)] or results[-1:]

        signature, writes, specs = self._program.graph_signature, [], []
        with self._graph.inserting_before(end):
            for node, spec in zip(end.args[0], signature.output_specs, strict=True):
                if spec.kind == OutputKind.USER_OUTPUT or (node in gone and spec.kind != OutputKind.BUFFER_MUTATION):
                    continue
                # A state stays a state, since the converter's arguments may name it.
                writes.append(self._call(torch.ops.aten.clone.default, self._buffer(spec)) if node in gone else node)
                specs.append(OutputSpec(spec.kind, TensorArgument(writes[-1].name), spec.target))
            outputs = [self._as_output(node, node in writes) for node in live or self._tensor_inputs()[:1]]
        end.args = ((*writes, *outputs),)
        end.meta.pop("val", None)
        for node in reversed(removed):
            self._graph.erase_node(node)
        self._graph.eliminate_dead_code()
        drop_unused_bodies(self._program.graph_module)

        specs += [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None) for node in outputs]
        signature.output_specs[:] = specs
        self._program.module_call_graph[0].signature.out_spec = tree_structure((0,) * len(outputs))
        self._program.graph_module.recompile()
        return [producers[node] for node in live] or [None]

    def on_torch(self) -> Callable[..., Sequence[torch.Tensor]]:
        """The program as a function of its flat tensor inputs."""
        module, signature = self._program.module(), self._program.graph_signature
        arguments = [spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]

        def call(*inputs: torch.Tensor) -> Sequence[torch.Tensor]:
            given = iter(inputs)
            leaves = [next(given) if isinstance(leaf, TensorArgument) else leaf.value for leaf in arguments]
            args, kwargs = tree_unflatten(leaves, self._program.call_spec.in_spec)
            return tree_leaves(module(*args, **kwargs))

        return call

    def _find_ops(self) -> list[Node]:
        """Quantising an input is an op of its own. Any other quantising is a part of the op next to it."""
        inline_blocks(self._program.graph_module)
        inputs = self._tensor_inputs()
        return [node for node in self._graph.nodes if _is_op(node) or (_is_quantising(node) and node.args[0] in inputs)]

    def _results_of(self, ops: Sequence[Node]) -> dict[Node, int | None]:
        """These ops and the nodes that only unpack or quantise their results, each with the index of its op.

        A delegate matches an op together with the quantising round it, so a cut must not separate them.
        """
        indices = {node: index for index, node in enumerate(ops)}
        results: dict[Node, int | None] = {}
        for node in self._graph.nodes:
            if node in indices:
                results[node] = indices[node]
            elif _belongs_to_operand(node) and node.args[0] in results:
                results[node] = results[node.args[0]]
        return results

    def _tensor_inputs(self) -> list[Node]:
        names = self._program.graph_signature.user_inputs
        return [node for node in self._graph.find_nodes(op="placeholder") if node.name in names and _is_tensor(node)]

    def _buffer(self, spec: OutputSpec) -> Node:
        buffers = self._program.graph_signature.inputs_to_buffers
        return next(node for node in self._graph.find_nodes(op="placeholder") if buffers.get(node.name) == spec.target)

    def _as_output(self, node: Node, is_state: bool) -> Node:
        if node.meta["val"].is_complex():
            return self._call(torch.ops.aten.view_as_real.default, node)
        return self._call(torch.ops.aten.clone.default, node) if is_state or node.op == "placeholder" else node

    def _call(self, op: Any, operand: Node) -> Node:
        node, value = self._graph.call_function(op, (operand,)), operand.meta["val"]
        with getattr(value, "fake_mode", torch.no_grad()):
            node.meta["val"] = op(value)
        return node


def _without_needed(later: list[Node], kept: Collection[Node]) -> list[Node]:
    """The nodes that can go. A quantising node that stays may read a scale that comes after the cut."""
    needed = set(kept)
    for node in reversed(later):
        if not needed.isdisjoint(node.users):
            needed.add(node)
    return [node for node in later if node not in needed]


def _described(node: Node) -> CapturedOp:
    bodies = [[_described(inner) for inner in body.graph.nodes if _is_op(inner)] for body in bodies_of(node)]
    return CapturedOp(_name(node), place_of_node(node), bodies)


def _is_op(node: Node) -> bool:
    """Arithmetic on sizes and export's own assertions are no ops here: they give no tensor."""
    gives_tensor = any(isinstance(value, torch.Tensor) for value in tree_leaves(node.meta.get("val")))
    return node.op == "call_function" and gives_tensor and not _belongs_to_operand(node)


def _belongs_to_operand(node: Node) -> bool:
    return node.target is operator.getitem or _is_quantising(node)


def _is_quantising(node: Node) -> bool:
    return getattr(node.target, "namespace", "") == "quantized_decomposed" and "quantize_per" in _name(node)


def _is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _name(node: Node) -> str:
    return getattr(node.target, "__name__", str(node.target)).partition(".")[0].removesuffix("_impl")
