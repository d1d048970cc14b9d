"""Every cause of a user's own conversion going wrong. Each is seen in that conversion before it is shown."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from fuzz.backends.messages import Observation, Variant
from fuzz.backends.registry import status_of
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import NOT_JUDGED, PASSES, SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.locate import merged
from fuzz.diagnose.model import sizes
from fuzz.diagnose.model.explain import explain
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.model.missing import missing_op, only_when_captured
from fuzz.diagnose.model.own import Own, convert_own
from fuzz.diagnose.model.subject import Subject
from fuzz.diagnose.records import Attempt, Cause, Progress, Tell
from fuzz.eager.arrays import without_weights
from fuzz.eager.bypass import Site
from fuzz.findings.result import result_of
from fuzz.oracle.verdict import Verdict

_PAST = "past the causes above: "


def survey_model(examiner: Examiner, subject: Subject, spec: Spec, strict: bool, tell: Tell) -> Attempt:
    tell(Progress("reading the package" if subject.package else "converting your model"))
    first = own = convert_own(examiner, subject, spec)
    search = _Search(examiner, subject, spec, strict, tell)
    while own.verdict.is_finding(strict) and (bypass := search.past(own)):
        tell(Progress("converting it again, without the calls above"))
        own = convert_own(examiner, subject, spec, bypass)
    verdict, causes = first.verdict, list(search.causes.values())
    unchecked = [*subject.unchecked, *first.unchecked, *search.unchecked, *_unchecked_variants(first.seen)]
    if own.verdict.outcome in NOT_JUDGED:
        unchecked.append(_PAST * bool(causes) + own.verdict.detail)
    if causes and own is not first and len(subject.calls) > 1:
        unchecked.append(f"{_PAST}every call but the first")
    if verdict.outcome in NOT_JUDGED or (verdict.is_finding() and not causes and not search.unexplained):
        verdict = replace(verdict, outcome=Outcome.UNCHECKED)
    result = result_of(without_weights(subject.case), None, as_seen(spec, verdict), status_of(spec).caveat)
    notes = list(_notes(subject, first))
    return Attempt(
        result,
        causes,
        unchecked,
        search.unexplained,
        accuracy=list(verdict.accuracy),
        notes=notes,
        own=True,
        lossy=bool(first.seen.weights),
    )


class _Search:
    def __init__(self, examiner: Examiner, subject: Subject, spec: Spec, strict: bool, tell: Tell) -> None:
        self._examiner, self._subject, self._spec, self._tell = examiner, subject, spec, tell
        self._locator = Locator(examiner, subject, spec, strict)
        self._bypass: set[Site] = set()
        self._left_out: set[str] = set()  # the results of those calls
        self.causes: dict[str | None, Cause] = {}
        self.unchecked: list[str] = []
        self.unexplained = ""

    def past(self, own: Own) -> list[Site]:
        """Takes the causes of this failure. Gives the calls to leave out next, or none if the search ends here."""
        later = bool(self.causes)
        found = list(self._missing(own))
        if not (own.verdict.named and own.seen.missing):
            self._tell(Progress(f"looking for the cause of {_said(own.verdict)}"))
            cause = explain(self._locator, own) or (None if later else self._by_its_pass(own))
            found += [cause if self._follows_from_another(cause) else self._take(cause)] if cause else []
            if cause is None:
                self._give_up(own, later)
        sites = {site for name, site in self._subject.recording.sites.items() if name in self._locator.cut}
        if found and not self.unexplained and sites - self._bypass:
            self._bypass, self._left_out = sites, set(self._locator.cut)
            return sorted(sites)
        if found or (later and own.seen.missing):
            self.unchecked.append(f"{_PAST}the rest of the conversion")
        return []

    def _missing(self, own: Own) -> Iterator[Cause]:
        ops = own.seen.missing
        if ops and not self.causes:
            self._tell(Progress(f"no converter for {', '.join(ops)}", lasting=True))
        for op in ops if not self.causes else ():
            if cause := missing_op(self._locator, op, ops):
                yield self._take(cause)
            elif own.verdict.named and op == ops[0]:  # the converter stops at the first
                if cause := only_when_captured(self._locator, op, own.verdict):
                    yield self._take(cause)
                else:
                    self._give_up(own, later=False)
            else:
                self.unchecked.append(f"{op}, which is in the captured graph and seems to have no converter")

    def _follows_from_another(self, cause: Cause) -> bool:
        """A recorded value is refused just as the call that made it was, such as one with too many axes."""
        steps = [step for step in self._subject.case.steps if not set(cause.steps).isdisjoint(step.outs)]
        reads = {name for step in steps for name in step.operands}
        raised = [each.result.seen for each in self.causes.values()]
        return (
            cause.result.outcome in (Outcome.ERROR, Outcome.UNSUPPORTED)
            and cause.result.seen in raised
            and not reads.isdisjoint(self._left_out)
        )

    def _take(self, cause: Cause) -> Cause:
        self._tell(cause)
        self.causes[cause.result.signature] = merged(self.causes.get(cause.result.signature), cause)
        return cause

    def _by_its_pass(self, own: Own) -> Cause | None:
        """Where no part of the recording shows it, the conversion's own passes may still name a culprit."""
        verdict = own.verdict
        if verdict.outcome in SILENT and not self._subject.package and not self._locator.doubted:
            self._tell(Progress("evaluating your model after each graph pass"))
            spec = self._spec.with_options(self._subject.interface.exact if verdict.variant else {})
            verdict = convert_own(self._examiner, self._subject, spec, diagnose=True).verdict
        return self._locator.without_a_case(verdict, verdict.graph_pass, []) if verdict.graph_pass else None

    def _give_up(self, own: Own, later: bool) -> None:
        said = _said(own.verdict)
        if any(cause.result.seen == own.verdict.symptom for cause in self.causes.values()):
            self.unchecked.append(f"{_PAST}the rest of the conversion")
        elif later:
            self.unchecked.append(f"{_PAST}{said}, which may only come from leaving them out")
        elif self._locator.doubted and own.verdict.is_gross:
            self.unexplained = f"the model's results are far from eager's, but no smaller case confirms it: {said}"
        elif self._locator.doubted:
            self.unchecked.append(f"a small difference that no smaller case confirms: {own.verdict.detail}")
        elif self._subject.package:
            self.unexplained = f"the package differs from the module: {said}"
        else:
            self.unexplained = f"the model fails as it stands, but its recording does not: {said}"


def _unchecked_variants(seen: Observation) -> Iterator[str]:
    if (exact := seen.variants.get(Variant.EXACT)) and (exact.failure or exact.gap):
        why = exact.gap or (exact.failure and f"{exact.failure.type}: {exact.failure.message.strip().splitlines()[0]}")
        yield f"small faults, since the same conversion in fp32 gives no values ({why})"
    if count := sum(each.allowed is None for each in seen.weights):
        yield f"{count} of the {len(seen.weights)} compressed weights, for which no scheme says what is allowed"


def _notes(subject: Subject, own: Own) -> Iterator[str]:
    if unused := subject.interface.unused:
        yield f"it does not take these arguments of yours, so they were not used: {', '.join(unused)}"
    if own.seen.left:
        yield f"the backend left {', '.join(own.seen.left)} to {own.seen.fallback}"
    if len(subject.calls) > 1 and own.verdict.accuracy:
        shapes = ", ".join(dict.fromkeys(sizes.text_of(call.shapes) for call in subject.calls))
        yield f"converted once, called {len(subject.calls)} times, at {shapes}; the worst of each figure is shown"
    if (
        Variant.EXACT in own.seen.variants
        and own.verdict.outcome in PASSES
        and own.seen.variants[Variant.EXACT].outputs
    ):
        yield "the converter is right in fp32, and no result is spoilt by the range of strict fp16"
    elif subject.package and own.verdict.outcome in PASSES:
        yield "a fault smaller than the package's own rounding cannot be seen"
    if ratios := [each.snr for each in own.seen.weights if each.snr is not None]:
        loss = f"{min(ratios):.1f} dB at worst, median {statistics.median(ratios):.1f} dB"
        yield f"compression changed {len(own.seen.weights)} of the weights: signal to noise {loss}"


def _said(verdict: Verdict) -> str:
    where = verdict.graph_pass or (verdict.failure.function if verdict.failure else "")
    return f"{verdict.outcome}{f' in {where}' * bool(where)}: {verdict.detail}"
