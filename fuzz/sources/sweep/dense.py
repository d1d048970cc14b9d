"""The dense cells: a unary op on every value of a 16-bit float type, or on a sample of all of float32."""

import contextlib
import functools
from typing import Any

import numpy as np
import torch

from fuzz.backends.registry import ResolvedBackend, resolve
from fuzz.case.model import Case, CaseError, Role, Step, Tensor
from fuzz.case.outcomes import Evidence
from fuzz.case.profile import Profile
from fuzz.eager.arrays import leaf
from fuzz.eager.operators import find_operator, optional_arguments
from fuzz.eager.run import run_case
from fuzz.eager.unary import is_unary
from fuzz.sources.generator.builder import Builder, Rejected
from fuzz.sources.generator.choices import Seeded
from fuzz.sources.generator.table import OPS
from fuzz.sources.sweep.cell import Cell
from fuzz.sources.sweep.targets import Target

DENSE = "dense"  # the aspect of these cells
DENSE_DTYPES = ("float32", "float16", "bfloat16")
_ROW = 256  # elements; the inputs are a matrix, which every backend takes, and which fills whole tiles
_DRAWS = 40  # of a recipe, to learn its modes; one that a quarter of the draws have is missed once in 100,000


def dense_cells(op: str, target: Target) -> list[Cell]:
    """Each dtype runs under the first of the target's settings that takes it. Empty for an op that is not unary."""
    if not is_unary(op) or not _computes_plain_values(resolve(target.spec)):
        return []
    specs = {dtype: setting.spec for setting in reversed(target.settings) for dtype in setting.profile.sweep_dtypes}
    return [
        Cell(op, dtype, specs[dtype], dense_case(op, dtype, **mode), DENSE)
        for mode in _modes(op)
        for dtype in DENSE_DTYPES
        if dtype in specs and _eager_takes(op, dtype)
    ]


def dense_case(op: str, dtype: str, **mode: Any) -> Case:
    return Case({"x": _inputs(dtype)}, [Step("t0", op, ["%x"], mode)], ["t0"])


def _computes_plain_values(backend: ResolvedBackend) -> bool:
    """A mock computes none. An option with a grammar, such as a quantiser's, turns the op into another program."""
    rewrites = any(option.grammar and key in backend.spec.options for key, option in backend.options().items())
    return not rewrites and backend.status().evidence != Evidence.MOCK


@functools.cache
def _inputs(dtype: str) -> Tensor:
    """In rising order, so that each part of the tensor is a range of inputs."""
    bits = _float32_sample() if dtype == "float32" else np.arange(2**16, dtype=np.uint16)
    signed = bits.view(f"i{bits.itemsize}")
    ordered = np.concatenate([np.sort(signed[signed < 0])[::-1], np.sort(signed[signed >= 0])])
    return leaf(torch.from_numpy(ordered).view(getattr(torch, dtype)).reshape(-1, _ROW), Role.INPUT)


def _float32_sample() -> np.ndarray:
    """The bits of 128 numbers from each binade, with its first and its last, and those of every float16 value.

    The float16 values add the whole numbers and the halves, and make the sample denser where activations are.
    """
    high = np.arange(2**16, dtype=np.uint32)
    low = (high * 40503) & 0xFFFF  # 2**16 over the golden ratio, which spreads them evenly
    low[::128], low[127::128] = 0, 0xFFFF
    halves = torch.from_numpy(high.astype(np.uint16).view(np.float16)).float()
    return np.concatenate([(high << 16) | low, halves.numpy().view(np.uint32)])


def _modes(op: str) -> list[dict[str, str]]:
    """The defaults, and each word of the op's recipe that selects another formula, as in `approximate="tanh"`."""
    words = {parameter.name for parameter in find_operator(op).parameters if parameter.type == "str"}
    found: set[tuple[str, str]] = set()
    for seed in range(_DRAWS if words else 0):
        builder = Builder(Seeded(seed), Profile())
        with contextlib.suppress(Rejected):
            OPS[op].add_to(builder)
            found.update(pair for pair in optional_arguments(builder.steps[-1]).items() if pair[0] in words)
    return [{}, *({name: word} for name, word in sorted(found))]


def _eager_takes(op: str, dtype: str) -> bool:
    x = Tensor(role=Role.INPUT, dtype=dtype, shape=[1], data=[0.5])
    try:
        run_case(Case({"x": x}, [Step("t0", op, ["%x"])], ["t0"]))
    except CaseError:
        return False
    return True
