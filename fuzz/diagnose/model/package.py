"""Says why a finished package differs from its module, by converting the module afresh."""

from dataclasses import replace

from fuzz.diagnose.model.captured import bisected_cause
from fuzz.diagnose.model.conversion import ConversionResult, check_conversion
from fuzz.diagnose.model.explain import explain
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.eager.arrays import to_torch
from fuzz.oracle.differences import distance

_ALIKE = 0.02  # the largest distance at which two conversions count as giving the same results, in fp16 too

_SAME_FAILURE = (
    "A fresh conversion of the module fails just as the package does. This cause was found in that conversion."
)
_IS_STALE = (
    "A fresh conversion of the module is right. So the package was made from other weights or code, with other "
    "settings, or by another release of the converter."
)
_NOT_COMPARABLE = "A fresh conversion of the module does not show what is wrong with the package: it gives {}: {}"


def package_cause(locator: Locator, package: ConversionResult) -> Cause:
    """A package has no source lines. If the module's own conversion fails as it does, that conversion has them."""
    afresh = locator.for_source(replace(locator.source, package=""))
    fresh = check_conversion(afresh.examiner, afresh.source, afresh.spec)
    verdict = fresh.verdict
    if _fail_alike(package, fresh) and (cause := explain(afresh, fresh) or bisected_cause(afresh, verdict)):
        return replace(cause, note=f"{_SAME_FAILURE}\n{cause.note}".strip())
    note = _IS_STALE if verdict.passes else _NOT_COMPARABLE.format(verdict.outcome, verdict.detail)
    return replace(locator.without_a_case(package.verdict, "package", []), note=note)


def _fail_alike(package: ConversionResult, fresh: ConversionResult) -> bool:
    """Whether both raise the same error, or give the same wrong results."""
    if package.verdict.symptom != fresh.verdict.symptom or package.verdict.call != fresh.verdict.call:
        return False
    pairs = zip(package.seen.outputs or (), fresh.seen.outputs or (), strict=False)
    return all(
        one.shape == other.shape and one.has_values and other.has_values and distance(to_torch(one), other) < _ALIKE
        for one, other in pairs
    )
