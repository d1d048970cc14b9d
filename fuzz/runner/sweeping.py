"""Lists the cells of a sweep's grid, and makes each ready to run."""

import functools
import pickle
import time
import zlib
from dataclasses import dataclass, replace

from fuzz.backends.spec import NoLowering, Spec
from fuzz.case.model import CaseError
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.run import run_case
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.dense import probe_dense
from fuzz.runner.listed_cells import GridOps, ListedCell
from fuzz.runner.probe import SteeredCase
from fuzz.runner.replies import Probed
from fuzz.sources.draw import NothingToGenerate, ops_named
from fuzz.sources.sweep.cell import Cell
from fuzz.sources.sweep.dense import DENSE, dense_cells
from fuzz.sources.sweep.grid import cells_of, grid_ops
from fuzz.sources.sweep.targets import targets


@dataclass(frozen=True, kw_only=True)
class SweptCase(SteeredCase):
    """A cell's case. No step is ever cut from it, so its keys only tell the packer how likely it is to fail."""

    cell: Cell

    @functools.cached_property
    def keys(self) -> dict[int, str]:
        """A backend often refuses one dtype of an op whatever the arguments, so each dtype has its own risk."""
        plain = SteeredCase(self.case, self.eager, self.spec)
        return {index: f"{self.cell.dtype} {key}" for index, key in plain.keys.items()}


def ops_in_grid(given: Spec, wanted: tuple[str, ...]) -> GridOps:
    ops = grid_ops(given)
    try:
        named = ops_named(wanted)
    except NothingToGenerate as error:
        raise CaseError(f"--ops: {error}") from None
    chosen = [op for op in ops if op in named or not wanted]
    if not chosen:
        raise NoLowering(f"the grid has no cell for {', '.join(wanted) or 'any op'} on {given}")
    return GridOps(sorted({op.split(".")[1] for op in ops}), chosen)


def listed_cells(given: Spec, name: str) -> list[ListedCell]:
    """The cells of every overload of an op."""
    cells = (cell for op in grid_ops(given) if op.split(".")[1] == name for cell in cells_of(given, op))
    return [ListedCell(cell.op, cell.dtype, cell.key, _pickled(cell), cell.aspect) for cell in cells]


def _pickled(cell: Cell) -> bytes | None:
    return None if cell.aspect == DENSE else zlib.compress(pickle.dumps(cell), 1)


def swept_case(pickled: bytes) -> SweptCase:
    cell: Cell = pickle.loads(zlib.decompress(pickled))
    return SweptCase(cell.case, run_case(cell.case), cell.spec, cell=cell)


def probe_dense_cell(examiner: Examiner, given: Spec, listed: ListedCell, knowledge: Knowledge) -> Probed:
    started = time.monotonic()
    dense = (cell for target in targets(given, listed.op) for cell in dense_cells(listed.op, target))
    cell = next((cell for cell in dense if cell.dtype == listed.dtype and cell.key == listed.key), None)
    if cell is None:
        raise CaseError(f"this runner builds other cells for {listed.op} than the one that listed them")
    probed, measured = probe_dense(examiner, cell.case, cell.spec, knowledge)
    return replace(probed, measured=measured, seconds=time.monotonic() - started)
