"""TRANSITION: goes once its callers use `fuzz.diagnose.survey`."""

from typing import Any

from fuzz.diagnose.case_search import CaseSearch
from fuzz.diagnose.records import Attempt


def survey(*args: Any) -> Attempt:
    return CaseSearch(*args).run()
