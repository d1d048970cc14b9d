"""What a verdict means on inputs that we made. The model may not be meant for them, so only a real fault counts."""

from dataclasses import replace

from fuzz.backends.messages import Shortfall, Variant
from fuzz.case.outcomes import NOT_JUDGED, PASSES, SILENT, Outcome
from fuzz.diagnose.calls import JudgedCall
from fuzz.diagnose.model.recorded import Purpose, RecordedCall


def as_counted(call: RecordedCall, judged: JudgedCall) -> JudgedCall | None:
    """The verdict that may stand for the model's. None for a call on inputs that we made, if it shows no fault."""
    if not call.is_made or _shows_a_fault(call, judged):
        return judged
    verdict = judged.verdict
    is_judged = verdict.outcome in PASSES or (verdict.outcome not in NOT_JUDGED and _has_fp32_results(call, judged))
    if call.purpose != Purpose.PROBE or is_judged:
        return None
    detail = f"another path through the model, which could not be judged: {verdict.detail}"
    return replace(judged, verdict=replace(verdict, outcome=Outcome.UNCHECKED, detail=detail, shortfall=None))


def headroom_of(call: RecordedCall, judged: JudgedCall) -> str:
    """For a call that does not count: what overflow or noise does to its results. Empty if they agree."""
    verdict = judged.verdict
    if verdict.outcome == Outcome.AGREE or verdict.outcome in NOT_JUDGED:
        return ""
    if verdict.outcome == Outcome.PRECISION and not verdict.is_finding() and verdict.accuracy:
        worst = min(verdict.accuracy, key=lambda output: output.snr)
        error = f"off by up to {worst.largest:.3g}, with a signal to noise of {worst.snr:.1f} dB"
        return f"{call.label}, rounding leaves {worst.name} {error}"
    return verdict.detail if verdict.detail.startswith(call.label) else f"{call.label}, {verdict.detail}"


def _shows_a_fault(call: RecordedCall, judged: JudgedCall) -> bool:
    verdict = judged.verdict
    if verdict.outcome in (*PASSES, *NOT_JUDGED, Outcome.OVERFLOW):
        return False
    if verdict.shortfall == Shortfall.CAPTURE or verdict.variant == Variant.EXACT:
        return True
    return not (verdict.outcome in (*SILENT, Outcome.ERROR) and _has_fp32_results(call, judged))


def _has_fp32_results(call: RecordedCall, judged: JudgedCall) -> bool:
    """Whether the same conversion in fp32 ran. Had it been wrong, the verdict would be about that."""
    exact = judged.seen.variants.get(Variant.EXACT)
    shapes = [list(output.shape) for output in call.eager.outputs]
    return bool(exact and exact.outputs and not exact.gap and [array.shape for array in exact.outputs] == shapes)
