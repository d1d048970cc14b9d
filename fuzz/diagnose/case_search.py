"""Finds the causes in a case or in a model's recording, by reducing each failure to a minimal case."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.calls import each_call
from fuzz.case.model import Case
from fuzz.case.outcomes import NOT_JUDGED, Outcome
from fuzz.case.policy import policy_for
from fuzz.diagnose.cause_loop import EditedCase, get_past_causes
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.harm import harmful_rounding
from fuzz.diagnose.locate import blame, cause_of, reduced, steps_giving
from fuzz.diagnose.records import Attempt, Coincidence, Investigation, Tell
from fuzz.diagnose.survey_log import SurveyLog
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import use_of
from fuzz.reducer.edits import keep_steps


class CaseSearch:
    def __init__(
        self,
        examiner: Examiner,
        case: Case,
        spec: Spec,
        strict: bool,
        fixed: Sequence[str],
        source_lines: Mapping[str, str],
        tell: Tell,
        min_snr: float | None = None,
    ) -> None:
        """Options named in `fixed` are not reduced. `source_lines` maps a step's result to the user's line."""
        self._examiner, self._case, self._spec, self._strict, self._fixed = examiner, case, spec, strict, fixed
        self._source_lines, self._min_snr = source_lines, min_snr
        self._policy = policy_for(case)
        self._log = SurveyLog(tell)
        self._verdicts: list[Verdict] = []  # the first is that of the whole case

    def run(self) -> Attempt:
        case = replace(self._case, finding=None)
        get_past_causes(self._examiner, EditedCase(case, run_case(case), self._spec, self._min_snr), self._find_cause)
        verdict = self._verdicts[0]
        if self._policy.needs_values and verdict.passes and not verdict.values_checked:
            verdict = replace(verdict, outcome=Outcome.UNCHECKED, detail="its values")
            self._log.unchecked.append(verdict.detail)
        return self._log.attempt(self._case, self._spec, verdict)

    def _find_cause(self, program: EditedCase, verdict: Verdict) -> set[int]:
        verdict = verdict.counted(self._strict)
        if not (self._strict and verdict.drifts):
            verdict = verdict.unless_mostly_unjudged()
        self._verdicts.append(verdict)
        case, log, found = program.case, self._log, None
        if verdict.harm:
            call = each_call(case)[verdict.call]
            log.add_cause(harmful_rounding(self._examiner, call, self._spec, verdict, self._source_lines))
            return set()
        if verdict.is_finding(self._strict):
            found = reduced(self._examiner, case, self._spec, verdict, self._strict, self._fixed)
        if isinstance(found, Investigation):
            blamed = blame(found, case, program.eager)
            log.add_cause(cause_of(found, blamed.shown, self._source_lines))
            return steps_giving(case, blamed.cut)
        if verdict.shortfall == Shortfall.LOWERING and self._policy.skips_unlowered_steps:
            steps, why = self._steps_without_lowering(program, verdict)
            line = next(filter(None, map(self._source_lines.get, case.steps[min(steps)].outs)), "")
            log.unchecked.append(f"{why}, at {line}" if line else why)
            return steps
        if isinstance(found, Coincidence) and (not self._policy.may_be_large or verdict.is_gross):
            log.unexplained = f"{verdict.outcome} ({verdict.detail}), which no smaller case confirms"
        elif isinstance(found, Coincidence):
            log.add_unconfirmed(verdict)
            self._verdicts[-1] = replace(verdict, outcome=Outcome.UNCHECKED)
        elif verdict.is_finding(self._strict):
            log.unexplained = f"{verdict.outcome} ({verdict.detail}), which a fresh worker does not repeat"
        elif verdict.outcome in NOT_JUDGED:
            log.add_unchecked_rest(verdict.detail)
        return set()

    def _steps_without_lowering(self, program: EditedCase, verdict: Verdict) -> tuple[set[int], str]:
        """The first step that the harness cannot give to the backend, and every other like it. Also the reason."""
        case, eager = program.case, program.eager
        lowered = resolve(self._spec).profile().ops
        if op := next((step.op for step in case.steps if lowered is not None and step.op not in lowered), None):
            return {index for index, step in enumerate(case.steps) if step.op == op}, f"there is no lowering for {op}"

        def lacks_lowering(last: int) -> bool:
            prefix = keep_steps(case, eager, range(last + 1))
            return self._examiner.examine(prefix, self._spec, twice=False).shortfall == Shortfall.LOWERING

        first = bisect.bisect_left(range(len(case.steps) - 1), True, key=lacks_lowering)
        constants = case.constants
        uses = [use_of(step, eager, constants) for step in case.steps]
        return {index for index, use in enumerate(uses) if use == uses[first]}, verdict.detail
