"""Holds the cases that are likely to pass until they fill a pack."""

import contextlib
import random
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from fuzz.backends.protocol import Ability
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.origin import model_of
from fuzz.diagnose.abilities import missing_ability
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.parts import in_parts
from fuzz.eager.run import run_case
from fuzz.findings.knowledge import Knowledge
from fuzz.oracle.precision import Precision, coarsest
from fuzz.runner.boundary import boundary_inputs
from fuzz.runner.forecast import Costs, Risks
from fuzz.runner.pack import Member, can_share_a_program
from fuzz.runner.pack_run import Entry, PackRun
from fuzz.runner.probe import SteeredCase, probe_steered, steered_case
from fuzz.runner.replies import Probed
from fuzz.runner.steering_keys import chance_to_cut, context_of

_LIKELY = 0.5  # a case with a higher risk gets no further inputs, since they would seldom run


class Packer:
    """For one backend in one runner. Each method returns the cases that have now run, by index."""

    def __init__(self, examiner: Examiner, knowledge: Knowledge, further_inputs: bool = True) -> None:
        self._examiner, self._knowledge, self._adds_inputs = examiner, knowledge, further_inputs
        self._held = defaultdict[Hashable, list[Entry]](list)
        self._risks, self._costs = Risks(), defaultdict[str, Costs](Costs)

    def add(self, index: int, case: Case, spec: Spec, salt: str, may_hold: bool, started: float) -> dict[int, Probed]:
        """`started` is when the drawing of the case began, by `time.monotonic`."""
        program = steered_case(case, spec, self._knowledge, salt)
        return self.add_program(index, program, salt, may_hold, started, model_of(case))

    def add_program(
        self, index: int, program: SteeredCase, salt: str, may_hold: bool, started: float, model: str = ""
    ) -> dict[int, Probed]:
        """As `add`, for a case from which no more steps are to be cut."""
        spec, profile = program.spec, resolve(program.spec).profile()
        member = _member_for(program) if profile.pack > 1 or profile.further_inputs else None
        if member is None:
            self._examiner.unstable = None
            probed = probe_steered(self._examiner, program, self._knowledge)
            return {index: replace(probed, seconds=time.monotonic() - started, model=model)}
        entry = Entry(index, salt, program, member, model, time.monotonic() - started)
        costs, risk = self._costs[context_of(spec)], self._risk_of(program)
        size = costs.size(profile.pack) if profile.pack > 1 and not profile.reuse else 1
        is_slow = any(step.name in profile.slow for step in program.case.steps)  # a split would convert it again
        if is_slow or not (may_hold and costs.is_worth(risk, size)):
            return self._run([entry], profile.further_inputs if risk < _LIKELY else 0)
        group = _group_of(member, spec)
        self._held[group].append(entry)
        return self._run(self._held.pop(group), profile.further_inputs) if len(self._held[group]) >= size else {}

    def run_fullest(self) -> dict[int, Probed]:
        """Runs one pack without waiting for it to fill."""
        entries = self._held.pop(max(self._held, key=lambda group: len(self._held[group])))
        return self._run(entries, resolve(entries[0].program.spec).profile().further_inputs)

    @contextlib.contextmanager
    def emptied_on_error(self) -> Iterator[None]:
        """The driver hands every held case out again when a probe raises, so none may stay here."""
        try:
            yield
        except Exception:
            self._held.clear()
            raise

    def _risk_of(self, program: SteeredCase) -> float:
        """Steering may know more, from other runners and from earlier runs."""
        avoid = self._knowledge.avoid
        known = (chance_to_cut(avoid, key, program.shared.get(index, ())) for index, key in program.keys.items())
        return max([self._risks.of_case(program.keys.values()), *known])

    def _run(self, entries: list[Entry], further_inputs: float) -> dict[int, Probed]:
        """All members get the same number of further inputs, since each call computes all of them anyway."""
        started, spec = time.monotonic(), entries[0].program.spec
        count = int(further_inputs + random.Random(f"further {entries[0].salt}").random())
        for entry in entries if count and self._adds_inputs and Ability.CALLS in resolve(spec).abilities() else ():
            member = entry.member
            further = boundary_inputs(member.case, member.eager, _precision_of(member, spec), count, entry.salt)
            entry.member = replace(member, further=list(further))
        PackRun(self._examiner, self._knowledge, spec, self._risks, self._costs[context_of(spec)]).settle(entries)
        share = (time.monotonic() - started) / len(entries)
        return {
            entry.index: replace(entry.probed, seconds=entry.seconds + share, model=entry.model)
            for entry in entries
            if entry.probed
        }


def _member_for(program: SteeredCase) -> Member | None:
    case, eager = in_parts(program.case, program.eager, program.spec), program.eager
    if case is not program.case:
        eager = run_case(case)
    fits = can_share_a_program(case, eager) and not missing_ability(case, resolve(program.spec))
    return Member(case, eager) if fits else None


def _group_of(member: Member, spec: Spec) -> Hashable:
    """The members of a pack have one precision, so that as a case of its own it has their bounds."""
    return tuple(sorted(spec.options.items())), resolve(spec).arithmetic(member.case), _precision_of(member, spec)


def _precision_of(member: Member, spec: Spec) -> Precision:
    dtypes = (array.dtype for array in member.eager.types.values())
    return coarsest([resolve(spec).arithmetic(member.case).precision, *dtypes])
