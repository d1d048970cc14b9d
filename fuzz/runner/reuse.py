"""Reuses the kernels that a backend has compiled, for backends where a new kernel costs as much as a hundred runs."""

import math
import random
from dataclasses import dataclass

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case, CaseError
from fuzz.case.outcomes import FINDINGS, PASSES
from fuzz.case.profile import Profile
from fuzz.diagnose.neighbours import is_pointwise
from fuzz.eager.run import run_case
from fuzz.runner.replies import Probed
from fuzz.runner.variations import joined, with_new_data, with_new_sizes

_NEWEST = 0.7  # the share of cases that vary the newest program, and not an earlier one
_JOINED = 0.4  # the share that are two programs, one after the other
_PARTNERS = 8  # programs tried as the other half of a joined case; most pairs do not fit
_TRIES = 12  # attempts to make a variation that eager accepts
_KEPT = 2000  # programs that are remembered
_NOT_POINTWISE = 0.25  # other kernels get this share of the variations: they have one size, and seldom branch


@dataclass(eq=False)
class _CompiledProgram:
    case: Case
    spec: Spec
    result: Array  # the type of its first output
    blame: float = 0  # its share of the failures in which it took part; at 1 it is not used again


class Reuse:
    """For one backend in one runner. A new program that passes is followed by up to `Profile.reuse` variations."""

    def __init__(self) -> None:
        self._programs: list[_CompiledProgram] = []
        self._variations_left = 0
        self._in_use: list[_CompiledProgram] = []

    def next(self, salt: str) -> tuple[Case, Spec] | None:
        """None when it is time for a new program."""
        source, self._in_use = random.Random(f"reuse {salt}"), []
        for _ in range(_TRIES if self._variations_left and self._programs else 0):
            program = self._programs[-1] if source.random() < _NEWEST else source.choice(self._programs)
            profile = resolve(program.spec).profile()
            case, parts = self._shaped(program, profile, source)
            if any(tensor.size > profile.max_elements for tensor in case.tensors.values()):
                continue
            if _is_usable(case := with_new_data(case, source), profile):
                self._variations_left, self._in_use = self._variations_left - 1, parts
                return case, program.spec
        return None

    def note(self, case: Case, spec: Spec, probed: Probed) -> None:
        """Records the outcome of the last case, whether it came from `next` or was drawn."""
        if self._in_use:
            for program in self._in_use if probed.outcome in FINDINGS else ():
                program.blame += 1 / len(self._in_use)
            if self._programs[-1].blame >= 1:
                self._variations_left = 0
            self._programs = [program for program in self._programs if program.blame < 1]
            return
        is_right = probed.outcome in PASSES and probed.values_checked and not (case.calls or case.states)
        if is_right and (count := resolve(spec).profile().reuse):
            program = _CompiledProgram(case, spec, run_case(case).types[case.outputs[0]])
            self._programs = [*self._programs[-_KEPT:], program]
            self._variations_left = count if all(map(is_pointwise, case.steps)) else math.ceil(count * _NOT_POINTWISE)

    def _shaped(
        self, program: _CompiledProgram, profile: Profile, source: random.Random
    ) -> tuple[Case, list[_CompiledProgram]]:
        if source.random() < _JOINED:
            alike = [other for other in self._programs if other.spec == program.spec]
            for other in source.choices(alike, k=_PARTNERS):
                first, second = source.sample([program, other], 2)
                if case := joined(first.case, first.result, second.case, source):
                    return case, [first, second]
        return with_new_sizes(program.case, profile.sizes, source), [program]


def _is_usable(case: Case, profile: Profile) -> bool:
    try:
        eager = run_case(case)
    except CaseError:
        return False
    values = (eager.values[name] for name in eager.types)
    return all(value.numel() <= profile.max_elements and value.isfinite().all() for value in values)
