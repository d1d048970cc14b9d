"""Keeps the best case so far, and asks the predicate only about candidates that eager accepts."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

import torch

from fuzz.case.document import to_line
from fuzz.case.model import Case, CaseError
from fuzz.eager.aliasing import MAY_COPY, memory_of
from fuzz.eager.arrays import Borrowed, without_weights
from fuzz.eager.run import Run, run_case
from fuzz.reducer.edits import renamed, without_unused

Predicate = Callable[[Case], bool]
Pass = Callable[[Case, Run], Iterable[Case]]


class Reducer:
    """A candidate never has a hazard that the original lacks, since a hazard is a cause of failure in itself."""

    def __init__(self, case: Case, holds: Predicate) -> None:
        self.case = replace(case, finding=None)
        self.eager = run_case(self.case)
        self._holds = holds
        self._hazards = _hazards(self.case, self.eager)
        self._seen = {_identity(self.case)}

    def offer(self, candidate: Case) -> bool:
        """Takes the candidate if it is new, valid and still fails."""
        candidate = without_unused(candidate)
        identity = _identity(candidate)
        if identity in self._seen or not candidate.outputs:
            return False
        self._seen.add(identity)
        try:
            eager = run_case(candidate)
        except CaseError:
            return False
        hazards = _hazards(candidate, eager)
        if not hazards <= self._hazards or not self._holds(candidate):
            return False
        self.case, self.eager, self._hazards = candidate, eager, hazards
        return True

    def exhaust(self, *passes: Pass) -> bool:
        """Runs each pass until it has nothing more to offer, and says whether any helped."""
        before = self.case
        for candidates in passes:
            while any(self.offer(each) for each in candidates(self.case, self.eager)):
                pass
        return self.case is not before


def _identity(case: Case) -> bytes:
    weights = [each.held.data_ptr() for each in case.tensors.values() if isinstance(each, Borrowed)]
    return hashlib.sha256(f"{to_line(renamed(without_weights(case)))}{weights}".encode()).digest()


def _hazards(case: Case, eager: Run) -> set[str]:
    tensors = {name: value for name, value in eager.values.items() if isinstance(value, torch.Tensor)}
    written = {memory_of(tensors[step.operands[0]]) for step in case.steps if step.writes and step.operands}
    may_copy = [name for step in case.steps if step.name in MAY_COPY for name in step.operands + step.outs]
    results = [*tensors.values(), *(each for each in eager.gradients.values() if each is not None)]
    found = {
        "writes into a leaf": any(memory_of(tensors[name]) in written for name in case.tensors.keys() - case.states),
        "writes into what may be a copy": any(
            memory_of(tensors[name]) in written for name in may_copy if name in tensors
        ),
        "not finite": not all(each.isfinite().all() for each in results),
        "empty": any(not each.numel() for each in results),
    }
    return {hazard for hazard, present in found.items() if present}
