"""Finds every cause of failure in what is checked: a case with all its calls and, for a user's model, its source."""

from collections.abc import Sequence
from dataclasses import replace

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.case_search import CaseSearch
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.model.search import ModelSearch
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.records import Attempt, StatusLine, Tell


def survey(
    examiner: Examiner,
    case: Case,
    spec: Spec,
    source: ModelSource | None = None,
    strict: bool = False,
    fixed: Sequence[str] | None = None,
    tell: Tell = lambda news: None,
) -> Attempt:
    """With a `source`, the case is that model's recording. A case that was saved from a model has no source.

    The options named in `fixed` are not reduced. By default none is reduced.
    """
    fixed = list(spec.options) if fixed is None else fixed
    if source is None:
        return CaseSearch(examiner, case, spec, strict, fixed, {}, tell).run()
    if resolve(spec).declared.takes_models:
        return ModelSearch(examiner, source, spec, strict, tell).run()
    tell(StatusLine("running its recording"))
    attempt = CaseSearch(examiner, case, spec, strict, fixed, source.recording.places, tell).run()
    not_recorded = dict.fromkeys(source.unchecked + source.recording.limits)
    return replace(attempt, unchecked=[*not_recorded, *attempt.unchecked])
