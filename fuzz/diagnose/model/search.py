"""Finds the causes in a user's own conversion. Only a failure that this conversion shows is reported."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from fuzz.backends.messages import Observation, Variant
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import NOT_JUDGED, SILENT, Outcome
from fuzz.diagnose.cause_loop import get_past_causes
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.locate import steps_giving
from fuzz.diagnose.model import sizes
from fuzz.diagnose.model.captured import bisected_cause, missing_when_captured, with_source_lines
from fuzz.diagnose.model.conversion import BypassedModel, ConversionResult, check_conversion
from fuzz.diagnose.model.explain import explain
from fuzz.diagnose.model.frozen_cause import frozen_value
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.model.missing import missing_op
from fuzz.diagnose.model.package import package_cause
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.model.tracing import assigned_state
from fuzz.diagnose.records import Attempt, Cause, StatusLine, Tell
from fuzz.diagnose.survey_log import SurveyLog
from fuzz.eager.bypass import Site
from fuzz.eager.places import line_of
from fuzz.oracle.verdict import Verdict

_THE_REST = "the rest of the conversion"


class ModelSearch:
    def __init__(self, examiner: Examiner, source: ModelSource, spec: Spec, strict: bool, tell: Tell) -> None:
        self._examiner, self._source, self._spec, self._strict, self._tell = examiner, source, spec, strict, tell
        self._locator = Locator(examiner, source, spec, strict)
        self._log = SurveyLog(tell)
        self._conversions: list[ConversionResult] = []  # the first is that of the unchanged model
        self._bypassed: set[str] = set()  # the results of the calls that the latest conversion bypasses
        self._is_blocked = False  # whether the latest conversion stopped at a known cause

    def run(self, unchanged: ConversionResult) -> Attempt:
        model = BypassedModel(self._source, self._spec, self._tell, unchanged)
        get_past_causes(self._examiner, model, self._find_causes)
        log, first, last = self._log, self._conversions[0], self._conversions[-1]
        if self._is_blocked:
            log.add_unchecked_rest(_THE_REST)
        log.unchecked += _unchecked_variants(first.seen)
        if last.verdict.outcome in NOT_JUDGED:
            log.add_unchecked_rest(last.verdict.detail)
        if log.causes and last is not first and len(self._source.calls) > 1:
            log.add_unchecked_rest("every call but the first")
        verdict = first.verdict
        if verdict.outcome in NOT_JUDGED or (verdict.is_finding() and not log.causes and not log.unexplained):
            verdict = replace(verdict, outcome=Outcome.UNCHECKED)
        attempt = log.attempt(self._source.case, self._spec, verdict)
        return replace(attempt, notes=list(_notes(self._source, first)), own=True, lossy=bool(first.seen.weights))

    def _find_causes(self, model: BypassedModel, verdict: Verdict) -> set[int]:
        conversion, log = model.conversion, self._log
        self._conversions.append(conversion)
        self._bypassed, self._is_blocked = set(self._locator.cut), False
        if not model.bypass:
            log.unchecked += conversion.unchecked
        if not verdict.is_finding(self._strict):
            return set()
        had_causes = bool(log.causes)
        found = False if had_causes else self._find_missing_ops(conversion)
        if not (verdict.named and conversion.seen.missing):
            self._tell(StatusLine(f"looking for the cause of {_describe(verdict)}"))
            cause = self._cause_of(conversion, sorted(model.bypass))
            if cause is None:
                self._give_up(verdict, had_causes)
            elif not self._comes_from_bypass(cause):
                log.add_cause(cause)
            found = found or cause is not None
        self._is_blocked = found or (had_causes and bool(conversion.seen.missing))
        return steps_giving(self._source.case, self._locator.cut) if found and not log.unexplained else set()

    def _find_missing_ops(self, conversion: ConversionResult) -> bool:
        """Adds a cause for each op that has no converter. Returns whether it added any."""
        ops, log = conversion.seen.missing, self._log
        if ops:
            self._tell(StatusLine(f"no converter for {', '.join(ops)}", lasting=True))
        for op in ops:
            if cause := missing_op(self._locator, op, ops):
                log.add_cause(with_source_lines(self._locator, cause, conversion.verdict))
            elif conversion.verdict.named and op == ops[0]:  # the converter stops at the first
                log.add_cause(missing_when_captured(self._locator, op, conversion.verdict))
            else:
                log.unchecked.append(f"{op}, which is in the captured graph and seems to have no converter")
        return bool(log.causes)

    def _comes_from_bypass(self, cause: Cause) -> bool:
        """Whether the converter refuses a bypassed call's recorded result as it did the call, say for its rank."""
        case = self._source.case
        operands = {name for index in steps_giving(case, cause.steps) for name in case.steps[index].operands}
        return (
            cause.result.outcome in (Outcome.ERROR, Outcome.UNSUPPORTED)
            and any(cause.result.seen == earlier.result.seen for earlier in self._log.causes.values())
            and not operands.isdisjoint(self._bypassed)
        )

    def _cause_of(self, conversion: ConversionResult, bypass: list[Site]) -> Cause | None:
        """From the recording, which also gives a minimal case. Failing that, from the captured program."""
        locator, verdict = self._locator, conversion.verdict
        if cause := frozen_value(locator, verdict) or explain(locator, conversion):
            return with_source_lines(locator, cause, verdict)
        known = self._log.causes.values()
        is_known = any(cause.result.seen == verdict.symptom for cause in known)
        if is_known or (locator.saw_coincidence and not verdict.is_gross) or (bypass and conversion.seen.missing):
            return None
        if cause := assigned_state(locator, verdict):
            return cause
        if self._source.package:
            self._tell(StatusLine("converting your module, to compare it with the package"))
            return package_cause(locator, conversion)
        if verdict.outcome in SILENT and not bypass and not locator.saw_coincidence:
            verdict = self._with_graph_pass(verdict)
        self._tell(StatusLine("converting your model cut short, to find the op"))
        cause = bisected_cause(locator, verdict, bypass)
        if cause is None or not bypass:
            return cause
        # What stands in for a bypassed call has that call's line, and may fail itself.
        bypassed = {line_of(place) for earlier in known for place in earlier.places}
        return cause if cause.places and line_of(cause.places[0]) not in bypassed else None

    def _with_graph_pass(self, verdict: Verdict) -> Verdict:
        """The verdict, with the graph pass after which the results are first wrong, if the backend shows that."""
        self._tell(StatusLine("evaluating your model after each graph pass"))
        spec = self._spec.with_options(self._source.interface.exact if verdict.variant else {})
        diagnosed = check_conversion(self._examiner, self._source, spec, diagnose=True).verdict
        return (
            verdict if diagnosed.failure else replace(verdict, graph_pass=diagnosed.graph_pass, stage=diagnosed.stage)
        )

    def _give_up(self, verdict: Verdict, had_causes: bool) -> None:
        """Records a failure for which no cause was found."""
        log, failure = self._log, _describe(verdict)
        if any(cause.result.seen == verdict.symptom for cause in log.causes.values()):
            log.add_unchecked_rest(_THE_REST)
        elif had_causes:
            log.add_unchecked_rest(f"{failure}, which may only come from leaving them out")
        elif self._locator.saw_coincidence and verdict.is_gross:
            log.unexplained = f"the model's results are far from eager's, but no smaller case confirms it: {failure}"
        elif self._locator.saw_coincidence:
            log.add_unconfirmed(verdict)
        else:
            log.unexplained = f"the model fails, but neither its recording nor a cut of it shows where: {failure}"


def _unchecked_variants(seen: Observation) -> Iterator[str]:
    if (exact := seen.variants.get(Variant.EXACT)) and (exact.failure or exact.gap):
        why = exact.gap or (exact.failure and f"{exact.failure.type}: {exact.failure.message.strip().splitlines()[0]}")
        yield f"small faults, since the same conversion in fp32 gives no values ({why})"
    if count := sum(weight.allowed is None for weight in seen.weights):
        yield f"{count} of the {len(seen.weights)} compressed weights, for which no scheme says what is allowed"


def _notes(source: ModelSource, conversion: ConversionResult) -> Iterator[str]:
    seen, passes = conversion.seen, conversion.verdict.passes
    if unused := source.interface.unused:
        yield f"it does not take these arguments of yours, so they were not used: {', '.join(unused)}"
    if seen.left:
        yield f"the backend left {', '.join(seen.left)} to {seen.fallback}"
    if len(source.calls) > 1 and conversion.verdict.accuracy:
        shapes = ", ".join(dict.fromkeys(sizes.text_of(call.shapes) for call in source.calls))
        yield f"converted once, called {len(source.calls)} times, at {shapes}; the worst of each figure is shown"
    exact = seen.variants.get(Variant.EXACT)
    if passes and exact and exact.outputs and source.interface.exact_note:
        yield source.interface.exact_note
    elif passes and source.package:
        yield "a fault smaller than the package's own rounding cannot be seen"
    if ratios := [weight.snr for weight in seen.weights if weight.snr is not None]:
        loss = f"{min(ratios):.1f} dB at worst, median {statistics.median(ratios):.1f} dB"
        yield f"compression changed {len(seen.weights)} of the weights: signal to noise {loss}"
    yield from (*seen.added, *source.interface.notes)


def _describe(verdict: Verdict) -> str:
    where = verdict.graph_pass or (verdict.failure.function if verdict.failure else "")
    return f"{verdict.outcome} in {where}: {verdict.detail}" if where else f"{verdict.outcome}: {verdict.detail}"
