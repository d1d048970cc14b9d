"""The sizes at which an exported program is called."""

from typing import Any

import torch

from fuzz.backends.interface import Axis, Port

_UNBOUNDED = 2**31


def exported_ports(program: Any, example_is_bound: bool = False) -> list[Port]:
    """The dynamic shapes of an exported program. One size may be a function of another, so they are listed.

    With `example_is_bound`, an axis that has no upper bound goes up to its size in the program's example.
    """
    shapes = [[_expression(size) for size in shape] for shape in _input_shapes(program)]
    symbols = {symbol for shape in shapes for size in shape for symbol in getattr(size, "free_symbols", ())}
    examples = unbounded_sizes(program) if example_is_bound else {}
    levels = {}
    for symbol in symbols:
        bounds = program.range_constraints[symbol]
        least = max(1, int(bounds.lower))
        most = int(bounds.upper) if bounds.upper < _UNBOUNDED else examples.get(symbol, 2 * least + 64)
        levels[symbol] = [least, min(most, (least + 2) | 1), min(most, (least + most) // 2 | 1), most]
    samples = [{symbol: sizes[level] for symbol, sizes in levels.items()} for level in range(4)]
    ports = []
    for shape in shapes if symbols else ():
        listed = [[int(size.subs(sample)) if hasattr(size, "subs") else size for size in shape] for sample in samples]
        axes = {
            index: Axis(str(size), {"min": listed[0][index], "max": listed[-1][index]})
            for index, size in enumerate(shape)
            if getattr(size, "free_symbols", ())
        }
        ports.append(Port("", listed, axes))
    return ports


def unbounded_sizes(program: Any) -> dict[Any, int]:
    """Each symbol of the inputs' shapes that has no upper bound, with its value in the program's example."""
    found = {}
    for size in (size for shape in _input_shapes(program) for size in shape):
        expression = _expression(size)
        for symbol in getattr(expression, "free_symbols", ()):  # export allows only `a * symbol + b`
            if program.range_constraints[symbol].upper >= _UNBOUNDED and size.node.hint is not None:
                found[symbol] = int((size.node.hint - expression.subs(symbol, 0)) / expression.coeff(symbol))
    return found


def _input_shapes(program: Any) -> list[Any]:
    names = set(program.graph_signature.user_inputs)
    values = [node.meta.get("val") for node in program.graph.nodes if node.op == "placeholder" and node.name in names]
    return [value.shape for value in values if isinstance(value, torch.Tensor)]


def _expression(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size
