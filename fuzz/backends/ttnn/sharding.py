"""Spreads an input over the L1 of several cores, as in a model that has been tuned."""

import math

from fuzz.backends.ttnn.calls import Constant, TTNNCall

STRATEGIES = {"height": (4, 1), "width": (1, 4), "block": (2, 2)}  # the most cores down and across
_TILE = 32


def sharded(shape: list[int], strategy: str, layout: str) -> TTNNCall:
    """The memory config. Shards are whole tiles where possible, since an op that tilizes keeps the shards."""
    *batch, rows, columns = shape
    sizes = (math.prod(batch) * _rounded_up(rows, _TILE), _rounded_up(columns, _TILE))
    most_down, most_across = STRATEGIES[strategy]
    height = _rounded_up(math.ceil(sizes[0] / most_down), _TILE)
    width = sizes[1] if most_across == 1 else _rounded_up(math.ceil(sizes[1] / most_across), _TILE)
    down, across = math.ceil(sizes[0] / height), math.ceil(sizes[1] / width)
    if strategy == "width" and layout != "tile":
        height = math.prod(batch) * rows  # such a shard must be as high as its tensor, and rows are not padded
    arguments = {
        "core_grid": TTNNCall("CoreGrid", (), {"y": down, "x": across}),
        "strategy": Constant(f"ShardStrategy.{strategy.upper()}"),
        "use_height_and_width_as_shard_shape": True,
    }
    return TTNNCall("create_sharded_memory_config", ([height, width],), arguments)


def _rounded_up(size: int, unit: int) -> int:
    return math.ceil(size / unit) * unit
