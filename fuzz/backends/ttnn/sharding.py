"""Spreads an input over the L1 of several cores, as a user does who has tuned a model."""

import math

from fuzz.backends.ttnn.calls import Call, Constant

STRATEGIES = {"height": (4, 1), "width": (1, 4), "block": (2, 2)}  # the most cores down and across
_TILE = 32


def sharded(shape: list[int], strategy: str, layout: str) -> Call:
    """The memory config. A shard is of whole tiles, or of whole rows of a row-major tensor."""
    unit = _TILE if layout == "tile" else 1
    *batch, rows, columns = shape
    sizes = (math.prod(batch) * _rounded_up(rows, unit), _rounded_up(columns, unit))
    most_down, most_across = STRATEGIES[strategy]
    height = _rounded_up(math.ceil(sizes[0] / most_down), unit)
    width = sizes[1] if most_across == 1 else _rounded_up(math.ceil(sizes[1] / most_across), _TILE)
    down, across = math.ceil(sizes[0] / height), math.ceil(sizes[1] / width)
    arguments = {
        "core_grid": Call("CoreGrid", (), {"y": down, "x": across}),
        "strategy": Constant(f"ShardStrategy.{strategy.upper()}"),
        "use_height_and_width_as_shard_shape": True,
    }
    return Call("create_sharded_memory_config", ([height, width],), arguments)


def _rounded_up(size: int, unit: int) -> int:
    return math.ceil(size / unit) * unit
