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
    """Accepts no candidate with a hazard, such as NaN, that the current case lacks: it could cause another failure."""

    def __init__(self, case: Case, holds: Predicate) -> None:
        self.case = replace(case, finding=None)
        self.eager = run_case(self.case)
        self._holds = holds
        self._hazards = _hazards(self.case, self.eager)
        self._seen = {_fingerprint(self.case)}

    def offer(self, candidate: Case) -> bool:
        """Accepts the candidate if it is new, valid and still fails."""
        candidate = without_unused(candidate)
        fingerprint = _fingerprint(candidate)
        if fingerprint in self._seen or not candidate.outputs:
            return False
        self._seen.add(fingerprint)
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
        """Repeats each pass until none of its candidates is accepted. Returns whether the case changed."""
        before = self.case
        for candidates in passes:
            while any(self.offer(candidate) for candidate in candidates(self.case, self.eager)):
                pass
        return self.case is not before


def _fingerprint(case: Case) -> bytes:
    weights = [tensor.held.data_ptr() for tensor in case.tensors.values() if isinstance(tensor, Borrowed)]
    return hashlib.sha256(f"{to_line(renamed(without_weights(case)))}{weights}".encode()).digest()


def _hazards(case: Case, eager: Run) -> set[str]:
    tensors = {name: value for name, value in eager.values.items() if isinstance(value, torch.Tensor)}
    written = {memory_of(tensors[step.operands[0]]) for step in case.steps if step.writes and step.operands}
    may_copy = [name for step in case.steps if step.name in MAY_COPY for name in step.operands + step.outs]
    results = [*tensors.values(), *(gradient for gradient in eager.gradients.values() if gradient is not None)]
    found = {
        "writes into a leaf": any(memory_of(tensors[name]) in written for name in case.tensors.keys() - case.states),
        "writes into what may be a copy": any(
            memory_of(tensors[name]) in written for name in may_copy if name in tensors
        ),
        "not finite": not all(tensor.isfinite().all() for tensor in results),
        "empty": any(not tensor.numel() for tensor in results),
    }
    return {hazard for hazard, present in found.items() if present}
