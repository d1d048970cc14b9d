"""The graphs inside an exported graph: the branches of a `cond`, the body of a loop, or a block under `no_grad`."""

from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves


def bodies_of(node: Node) -> list[GraphModule]:
    return [body for body in map(_module_at, node.all_input_nodes) if body is not None]


def inline_blocks(module: GraphModule) -> None:
    """Export makes one node of a block under `no_grad`, or with autocast turned off. Neither changes a result."""
    while block := next(filter(_is_plain_block, module.graph.nodes), None):
        inline(block, 0)


def inline(node: Node, index: int) -> None:
    """Replaces the node by one run of this body. Raises `ValueError` unless that takes and gives what the node does."""
    graph, owner, body = node.graph, node.graph.owning_module, bodies_of(node)[index]
    arguments = tree_leaves(node.args)
    last_body = max(at for at, argument in enumerate(arguments) if isinstance(argument, Node) and _module_at(argument))
    values = dict(zip(body.graph.find_nodes(op="placeholder"), arguments[last_body + 1 :], strict=True))
    with graph.inserting_before(node):
        results = tree_leaves(graph.graph_copy(body.graph, values))
    if len(results) != len(tree_leaves(node.meta.get("val"))):
        raise ValueError("the body has other results than its op")
    for inner in body.graph.find_nodes(op="get_attr"):
        values[inner].target = f"{node.name}_{inner.target}"
        setattr(owner, values[inner].target, getattr(body, inner.target))
    for item in list(node.users):
        item.replace_all_uses_with(results[item.args[1]])  # type: ignore[index]
        graph.erase_node(item)
    graph.erase_node(node)


def drop_unused_bodies(module: GraphModule) -> None:
    used = {node.target for node in module.graph.nodes}
    for name, child in list(module.named_children()):
        if isinstance(child, GraphModule) and name not in used:
            delattr(module, name)


def _module_at(node: Node) -> GraphModule | None:
    held = getattr(node.graph.owning_module, str(node.target), None) if node.op == "get_attr" else None
    return held if isinstance(held, GraphModule) else None


def _is_plain_block(node: Node) -> bool:
    name = getattr(node.target, "__name__", "")
    return name == "wrap_with_set_grad_enabled" or (name == "wrap_with_autocast" and not node.args[2])
