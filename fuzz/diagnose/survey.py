"""Finds every cause of failure in what is checked: a case with all its calls and, for a user's model, its source."""

import functools
from collections.abc import Sequence

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.case_search import CaseSearch
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.model.all_inputs import check_own_conversion, check_recordings
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.model.states import with_first_states
from fuzz.diagnose.records import Attempt, Tell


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
    if not resolve(spec).declared.takes_models:
        return check_recordings(examiner, source, spec, strict, tell)
    search = functools.partial(check_own_conversion, examiner, source, strict=strict, tell=tell)
    return with_first_states(examiner, source, spec, tell, search)
