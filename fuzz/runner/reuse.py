"""Plans a campaign round the kernels that a backend has compiled, where a new one costs as much as a hundred runs."""

import math
import random
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case, CaseError
from fuzz.case.outcomes import FINDINGS, PASSES
from fuzz.case.profile import Profile
from fuzz.diagnose.neighbours import is_pointwise
from fuzz.eager.run import run_case
from fuzz.runner.replies import Probed
from fuzz.runner.variations import joined, with_new_data, with_new_sizes

_NEWEST = 0.7  # the share of cases that are built round the newest program, and not an earlier one
_JOINED = 0.4  # the share that are two programs, one after the other
_PARTNERS = 8  # tried for one case; most pairs do not fit
_TRIES = 12  # at a case that eager accepts
_KEPT = 2000  # programs
_CANDIDATES = 48  # for one new program
_NOT_POINTWISE = 0.25  # of the variations: such a kernel has one size, and seldom branches on a value


@dataclass(eq=False)
class _Program:
    case: Case
    spec: Spec
    result: Array  # the type of its first output
    blame: float = 0  # for failures, each shared among the programs of its case; at 1 it is not used again


class Reuse:
    """One backend's side in one runner. A new program that passes is followed by up to `Profile.reuse` variations."""

    def __init__(self) -> None:
        self._programs: list[_Program] = []
        self._owed = 0
        self._in_use: list[_Program] = []
        self._compiled = Counter[Hashable]()

    def new(self, draw: Callable[[int], tuple[Case, Spec]]) -> tuple[Case, Spec]:
        """`draw(0)`, unless programs are dear: then the first of several draws whose kind has been tried least."""
        _, spec = first = draw(0)
        if not find_backend(spec.name).profile(spec).reuse:
            return first
        candidates = [first, *map(draw, range(1, _CANDIDATES))]
        chosen = min(candidates, key=lambda each: [self._compiled[kind] for kind in _kinds(*each)])
        self._compiled.update(_kinds(*chosen))
        return chosen

    def next(self, salt: str) -> tuple[Case, Spec] | None:
        """None when it is time for a new program."""
        source, self._in_use = random.Random(f"reuse {salt}"), []
        for _ in range(_TRIES if self._owed and self._programs else 0):
            program = self._programs[-1] if source.random() < _NEWEST else source.choice(self._programs)
            profile = find_backend(program.spec.name).profile(program.spec)
            case, parts = self._shaped(program, profile, source)
            if any(tensor.size > profile.max_elements for tensor in case.tensors.values()):
                continue
            if _is_sound(case := with_new_data(case, source), profile):
                self._owed, self._in_use = self._owed - 1, parts
                return case, program.spec
        return None

    def note(self, case: Case, spec: Spec, probed: Probed) -> None:
        """What became of the last case, whether `next` gave it or not."""
        if self._in_use:
            for program in self._in_use if probed.outcome in FINDINGS else ():
                program.blame += 1 / len(self._in_use)
            if self._programs[-1].blame >= 1:
                self._owed = 0
            self._programs = [each for each in self._programs if each.blame < 1]
            return
        is_right = probed.outcome in PASSES and probed.values_checked and not (case.calls or case.states)
        if is_right and (owed := find_backend(spec.name).profile(spec).reuse):
            program = _Program(case, spec, run_case(case).types[case.outputs[0]])
            self._programs = [*self._programs[-_KEPT:], program]
            self._owed = owed if all(map(is_pointwise, case.steps)) else math.ceil(owed * _NOT_POINTWISE)

    def _shaped(self, program: _Program, profile: Profile, source: random.Random) -> tuple[Case, list[_Program]]:
        if source.random() < _JOINED:
            alike = [each for each in self._programs if each.spec == program.spec]
            for other in source.choices(alike, k=_PARTNERS):
                first, second = source.sample([program, other], 2)
                if case := joined(first.case, first.result, second.case, source):
                    return case, [first, second]
        return with_new_sizes(program.case, profile.sizes, source), [program]


def _kinds(case: Case, spec: Spec) -> list[Hashable]:
    """The ops with their dtypes and arithmetic, then the ops alone."""
    ops = frozenset(step.name.removesuffix("_") for step in case.steps)
    dtypes = frozenset(tensor.dtype for tensor in case.tensors.values())
    return [(ops, dtypes, find_backend(spec.name).arithmetic(case, spec)), ops]


def _is_sound(case: Case, profile: Profile) -> bool:
    try:
        eager = run_case(case)
    except CaseError:
        return False
    values = (eager.values[name] for name in eager.types)
    return all(each.numel() <= profile.max_elements and each.isfinite().all() for each in values)
