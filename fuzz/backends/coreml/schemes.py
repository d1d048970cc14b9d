"""The option `compress`: what its words mean to `coremltools.optimize.coreml`. Standard library only."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fuzz.backends.grammar import Grammar, Parts

_SMALLEST = 15  # a weight with more elements is compressed; real ones have over 2,048, and would make long cases
_GROUPS = {f"group{size}": {"granularity": "per_grouped_channel", "group_size": size} for size in (1, 4, 16)}
_BLOCKS = {f"block{size}": {"granularity": "per_block", "block_size": size} for size in (4, 8, 32)}

#: For each scheme: its function, its config class, and the config's arguments by word. Those under "" always apply.
_SCHEMES: dict[str, tuple[str, str, dict[str, dict[str, Any]]]] = {
    "quantise": (
        "linear_quantize_weights",
        "OpLinearQuantizerConfig",
        {
            "": {},
            **{dtype: {"dtype": dtype} for dtype in ("uint8", "int4", "uint4")},
            "affine": {"mode": "linear"},
            "tensor": {"granularity": "per_tensor"},
            **_BLOCKS,
        },
    ),
    "palettise": (
        "palettize_weights",
        "OpPalettizerConfig",
        {
            "": {"mode": "uniform", "nbits": 8},
            **{f"{bits}bit": {"nbits": bits} for bits in (1, 2, 3, 4, 6)},
            "unique": {"mode": "unique", "nbits": None},
            "kmeans": {"mode": "kmeans"},  # it needs scikit-learn, so no campaign draws it
            **_GROUPS,
            "axis1": {"channel_axis": 1},
            "scaled": {"enable_per_channel_scale": True},
        },
    ),
    "prune": (
        "prune_weights",
        "OpMagnitudePrunerConfig",
        {
            "": {"target_sparsity": 0.5},
            "most": {"target_sparsity": 0.9},
            **{f"block{size}": {"block_size": size} for size in (2, 3)},
            **{f"{n}of{m}": {"target_sparsity": None, "n_m_ratio": (n, m)} for n, m in ((2, 4), (1, 3))},
            "dim1": {"dim": 1},
        },
    ),
    "threshold": (
        "prune_weights",
        "OpThresholdPrunerConfig",
        {"": {"threshold": 0.125, "minimum_sparsity_percentile": 0.1}},
    ),
}


@dataclass(frozen=True)
class Compression:
    function: str
    config: str
    arguments: dict[str, Any]
    joint: bool  # it is applied to an already compressed model


def compressions(value: str) -> list[Compression]:
    steps: list[Compression] = []
    for head, *words in COMPRESS.parts(value):
        function, config, meanings = _SCHEMES[head]
        arguments = {key: argument for word in ("", *words) for key, argument in meanings[word].items()}
        steps.append(Compression(function, config, arguments | {"weight_threshold": _SMALLEST}, bool(steps)))
    return steps


def _drawn(source: random.Random, options: Mapping[str, str]) -> Parts:
    """Draws what coremltools' guide allows for the target. Blocks, groups, 4-bit integers and pairs need iOS18."""
    recent = options["target"] in ("iOS18", "iOS26")
    if options["target"] == "iOS15" or source.random() >= (0.16 if recent else 0.02):
        return []

    def part(head: str, *choices: list[str]) -> list[str]:
        return [head, *(source.choice(words) for words in choices if words and source.random() < 0.6)]

    def if_recent(*words: str) -> list[str]:
        return list(words) if recent else []

    dtypes, bits = (
        ["uint8", *if_recent("int4", "uint4")],
        ["1bit", "2bit", "4bit", "6bit", "unique", *if_recent("3bit")],
    )
    quantise = part("quantise", dtypes, ["affine"], ["tensor", *if_recent(*_BLOCKS)])
    palettise = part("palettise", bits, if_recent(*_GROUPS), if_recent("scaled"))
    if not _GROUPS.keys().isdisjoint(palettise) and source.random() < 0.2:
        palettise.append("axis1")
    prune = part("prune", ["most", "block2", "block3", "2of4", "1of3"]) if source.random() < 0.8 else ["threshold"]
    if prune[-1][-1].isdigit() and source.random() < 0.4:  # only blocks and n-of-m have a dimension
        prune.append("dim1")
    pairs = [[prune, quantise], [prune, palettise], [palettise, ["quantise", "tensor"]]] if recent else []
    return source.choice([[quantise], [quantise], [palettise], [palettise], [prune], *pairs])


COMPRESS = Grammar({head: [*filter(None, scheme[2])] for head, scheme in _SCHEMES.items()}, _drawn, most_parts=3)
