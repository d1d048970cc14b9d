"""Draws the variants of one case: under each other option, with each other ending, and then with random edits."""

import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.document import to_line
from fuzz.case.model import Case, CaseError
from fuzz.case.reading import parse_case
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.reducer.edits import renamed
from fuzz.runner.variants import operands, siblings
from fuzz.runner.variants.fitting import refitted
from fuzz.runner.variations import with_new_data
from fuzz.sources.fitting import checked_run
from fuzz.sources.sweep.dense import DENSE
from fuzz.sources.sweep.grid import cells_of, grid_ops

Edit = Callable[[Case, random.Random], Case]

_OTHER_OPTION = 0.3  # the share of edited cases that also run under another option
#: The share of variants that keep every trait of the case, such as `groups`. The rest show what a patch breaks.
_SAME_TRAITS = 0.8
_CHOICES, _TRIES = 30, 20  # each choice of edits gets several tries, or those that eager seldom rejects would dominate
_DEGENERATE = frozenset({"empty", "nonfinite"})  # these have faults of their own in most ops


class Variants:
    """`fixed` names the options that the user chose, which stay."""

    def __init__(self, case: Case, spec: Spec, fixed: Collection[str]) -> None:
        self._case, self._spec, self._profile = replace(case, finding=None), spec, resolve(spec).profile()
        self._other_specs = [
            spec.with_options({key: choice})
            for key, option in resolve(spec).options().items()
            for choice in itertools.compress(option.choices, option.weights)
            if key not in fixed and choice != spec.options.get(key)
        ]
        essential = trigger_of(case, run_case(case)).essential
        self._traits = {trait for node in essential for trait in node.traits}
        self._earlier_traits = {trait for node in essential[:-1] for trait in node.traits}
        self._is_plain = checked_run(case) is not None
        self._calls: dict[str, list[Case]] = {}
        self._seen = {(to_line(renamed(self._case)), str(spec))}
        #: With the weight of each.
        self._edits: dict[Edit, int] = {
            operands.other_size: 6,
            operands.other_rank: 3,
            functools.partial(operands.other_dtype, dtypes=self._profile.sweep_dtypes): 2,
            operands.other_role: 1,
            with_new_data: 1,
        }
        self._first = [(self._case, other) for other in self._other_specs]
        if essential and not case.has_control_flow:
            for ending in siblings.endings(self._case, random.Random(0), axis=1):
                with contextlib.suppress(CaseError):
                    if self._suits(ending := renamed(ending), set()):
                        self._first.append((ending, spec))
                        self._seen.add((to_line(ending), str(spec)))
            self._edits |= {
                operands.other_order: 2,
                operands.other_argument: 4,
                operands.other_count: 5,
                operands.magnified: 5,
                siblings.other_op: 2,
                siblings.other_ending: 2,
                functools.partial(siblings.other_call, index=essential[0].place, calls_of=self._calls_of): 5,
            }

    def draw(self, seed: int, index: int) -> tuple[Case, Spec] | None:
        """None if no new variant was found."""
        if index < len(self._first):
            return self._first[index]
        rng = random.Random(f"variant {seed}/{index}")
        spec = rng.choice(self._other_specs) if self._other_specs and rng.random() < _OTHER_OPTION else self._spec
        keeps_traits = rng.random() < _SAME_TRAITS
        for _ in range(_CHOICES):
            edits = rng.choices(list(self._edits), list(self._edits.values()), k=rng.choice((1, 1, 2, 2, 3)))
            traits = self._earlier_traits if siblings.other_ending in edits else self._traits
            needed = traits if keeps_traits else set()
            for _ in range(_TRIES):
                with contextlib.suppress(CaseError):
                    case = self._edited(edits, rng)
                    if (key := (to_line(case), str(spec))) not in self._seen and self._suits(case, needed):
                        self._seen.add(key)
                        return case, spec
        return None

    def _edited(self, edits: Sequence[Edit], rng: random.Random) -> Case:
        """Raises `CaseError` if an edit changes nothing, or gives a case that is not valid."""
        case = self._case
        for edit in edits:
            edited = edit(case, rng)
            if edited == case:
                raise CaseError("the edit does not apply")
            case = refitted(parse_case(to_line(edited)), run_case(case).types, rng)
        return renamed(parse_case(to_line(case)))

    def _suits(self, case: Case, needed: set[str]) -> bool:
        eager = checked_run(case) if self._is_plain else run_case(case)
        if eager is None or any(array.size > self._profile.max_elements for array in eager.types.values()):
            return False
        if any(len(array.shape) > self._profile.max_rank for array in eager.types.values()):
            return False
        if not self._profile.scalar_inputs and not all(tensor.shape for tensor in case.inputs.values()):
            return False
        traits = {trait for node in trigger_of(case, eager).steps for trait in node.traits}
        return needed <= traits and traits & _DEGENERATE <= self._traits

    def _calls_of(self, op: str) -> list[Case]:
        if op not in self._calls:
            cells = cells_of(self._spec, op) if op in grid_ops(self._spec) else []
            self._calls[op] = [cell.case for cell in cells if cell.aspect != DENSE]
        return self._calls[op]
