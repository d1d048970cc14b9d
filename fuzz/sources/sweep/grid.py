"""The grid of a backend: its ops, and the cells of each."""

import itertools
import random
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fuzz.backends.spec import Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Role, Step
from fuzz.eager.run import run_case
from fuzz.sources.fitting import checked_run, with_gradients
from fuzz.sources.generator.spare import CHANGE_GRADIENTS
from fuzz.sources.generator.table import OPS
from fuzz.sources.sweep.boundaries import degeneracy
from fuzz.sources.sweep.call import Call, plainly_named
from fuzz.sources.sweep.cell import Cell
from fuzz.sources.sweep.dense import dense_cells
from fuzz.sources.sweep.seeds import seeds_of
from fuzz.sources.sweep.targets import Setting, Target, targets
from fuzz.sources.sweep.variations import Variations, dtype_of

_ALWAYS = ("float32", "int64", "bool")  # results, indices and masks have these, whatever the operands are


def grid_ops(given: Spec) -> list[str]:
    """The full names of the ops in this backend's grid, sorted. `given` has only the options that the user fixed."""
    parts = targets(given)
    return [op for op in sorted(OPS) if any(target.has(op) for target in parts)]


def cells_of(given: Spec, op: str) -> list[Cell]:
    """The op's cells, each once. They depend only on the arguments, the table and torch.

    The plainest is first. Then the aspects take turns, so that a short sweep has some of each.
    """
    unique: dict[str, Cell] = {}
    with warnings.catch_warnings(action="ignore"):
        for target in targets(given, op):
            for cell in [*_cells(op, target), *dense_cells(op, target)]:
                unique.setdefault(cell.key, cell)
    cells = list(unique.values())
    aspects = defaultdict[str, list[Cell]](list)
    for cell in sorted(cells[1:], key=lambda cell: cell.key):
        aspects[cell.aspect].append(cell)
    return cells[:1] + [cell for turn in itertools.zip_longest(*aspects.values()) for cell in turn if cell]


def _cells(op: str, target: Target) -> Iterator[Cell]:
    seeds = seeds_of(op, target.profile.sizes, target.profile.max_elements)
    if seeds is None:
        return
    settings, dtypes = target.settings, target.dtypes
    grid = Variations(seeds, dtypes, settings[0].int_bits, lambda call: bool(_first_taking(call, settings)))
    if not grid.plain:
        return
    aspects: dict[str, Iterable[Call | None]] = {
        "dtype": grid.plain.values(),
        "data": grid.edges(),
        "boundary": grid.drawn,
        "argument": grid.arguments(),
        "shape": grid.shapes(),
        "scalar": grid.scalars(),
        "dtype pair": grid.dtype_pairs(dtypes),
        "dtype argument": grid.dtype_arguments(dtypes),
        "constant": grid.constants(),
        "layout": grid.layouts(target.profile.input_layouts) if settings[0].strides else (),
    }
    for aspect, calls in aspects.items():
        for call in filter(None, calls):
            yield from _cell(call, settings, aspect)
    plain, others = next(iter(grid.plain.values())), settings[1:]
    crossed = grid.crossed(max(len(settings), len(grid.drawn) * (1 if others else 2)))
    for call, setting in zip(crossed, grid.in_turn(settings), strict=False):
        yield from _cell(call, [setting], "crossed") or _cell(plain, [setting], "crossed")
    for setting, call in zip(grid.in_turn(others), grid.edges_of(dtype_of(plain)), strict=False):
        yield from _cell(call, [setting], "crossed")
    for call in filter(_has_true_gradient, grid.drawn) if target.profile.gradients else ():
        yield from filter(None, map(_with_gradients, _cell(call, settings, "gradient")))


def _cell(call: Call, settings: Sequence[Setting], aspect: str) -> list[Cell]:
    """A cell under the first setting that takes the call, if there is one."""
    setting = _first_taking(call, settings)
    if setting is None or call.evaluated is None:
        return []
    case = call.evaluated.case if setting.profile.scalar_inputs else _without_scalar_inputs(call.evaluated.case)
    return [Cell(call.op, dtype_of(call), setting.spec, plainly_named(case), aspect)]


def _first_taking(call: Call, settings: Sequence[Setting]) -> Setting | None:
    return next((setting for setting in settings if _takes(setting, call)), None)


def _takes(setting: Setting, call: Call) -> bool:
    profile = setting.profile
    if call.evaluated is None:
        return False
    if profile.ops is not None and any(step.op not in profile.ops for step in call.evaluated.case.steps):
        return False
    return dtype_of(call) in profile.sweep_dtypes and all(
        len(array.shape) <= profile.max_rank
        and array.size <= profile.max_elements
        and (array.size or profile.empty)
        and (profile.complex if kind(array.dtype) == "complex" else array.dtype in profile.sweep_dtypes + _ALWAYS)
        for array in call.evaluated.types.values()
    )


def _without_scalar_inputs(case: Case) -> Case:
    """A 0-dim input becomes the element of an input that has an axis. An empty one becomes a constant."""
    tensors, steps = {}, list(case.steps)
    for name, tensor in case.tensors.items():
        if tensor.role == Role.INPUT and not tensor.shape:
            tensors[f"{name}_vector"] = replace(tensor, shape=[1])
            steps.insert(0, Step(name, "aten.select.int", [f"%{name}_vector", 0, 0]))
        else:
            tensors[name] = tensor if tensor.size else replace(tensor, role=Role.CONSTANT.value)
    return Case(tensors, steps, case.outputs)


def _has_true_gradient(call: Call) -> bool:
    """The backward kernel of an internal op may kill the process on an empty tensor."""
    return CHANGE_GRADIENTS.isdisjoint(call.arguments) and not (call.is_internal and degeneracy(call) == "empty")


def _with_gradients(cell: Cell) -> Cell | None:
    """None unless eager has a finite gradient."""
    case = with_gradients(cell.case, run_case(cell.case), random.Random(cell.op))
    eager = checked_run(case) if case.outputs else None
    if eager is None or all(gradient is None for gradient in eager.gradients.values()):
        return None
    return replace(cell, case=plainly_named(case))
