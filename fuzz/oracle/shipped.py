"""To be deleted once nothing imports it."""

from fuzz.backends.registry import ResolvedBackend
from fuzz.oracle.judge import judge_call
from fuzz.oracle.verdict import Verdict

unless_blind = Verdict.unless_mostly_unjudged


def judge_shipped(case, eager, seen, backend, spec, before=None):  # type: ignore[no-untyped-def]
    return judge_call(case, eager, seen, ResolvedBackend(backend, spec), before)
