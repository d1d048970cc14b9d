"""TRANSITION: goes once its callers use `fuzz.diagnose.survey`."""

from typing import Any

from fuzz.diagnose.model.search import ModelSearch
from fuzz.diagnose.records import Attempt


def survey_model(*args: Any) -> Attempt:
    return ModelSearch(*args).run()
