"""A Mac's replay of the evaluator's findings. The runtime's answers are made up: there is no Mac here."""

from dataclasses import replace

import pytest
from support import EXAMPLE

from fuzz.api.tracking import Tracker
from fuzz.case.reading import read_case
from fuzz.findings.result import as_recorded
from fuzz.store.results import Results

CASE = read_case(EXAMPLE)
PASSES = {"outcome": "agree", "signature": None}


def replayed(folder, evidence="runtime", **seen):
    tracker = Tracker(folder)
    tracker.note(replace(as_recorded(CASE, EXAMPLE), evidence=evidence, **seen))
    tracker.record()
    row = Results(folder).findings()[CASE.finding.signature]
    return row["on_runtime"], row["state"]


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        ({}, "confirmed"),
        (PASSES, "contradicted"),
        (PASSES | {"version": "8.0"}, ""),
        ({"outcome": "error", "signature": "other"}, "differs"),
        ({"outcome": "unchecked", "signature": None}, ""),
        ({"evidence": "interpreter"}, ""),
    ],
)
def test_the_runtimes_word_is_kept_once_and_fixes_nothing(tmp_path, seen, verdict):
    assert [replayed(tmp_path, **seen) for _ in range(2)] == [(verdict, "failing")] * 2
    assert len(Results(tmp_path).table("runtime")) == bool(verdict)


def test_to_pass_on_a_release_with_the_fix_contradicts_nothing(tmp_path):
    replayed(tmp_path)
    replayed(tmp_path, version="9.1", **PASSES)
    assert replayed(tmp_path, "interpreter", version="9.1", **PASSES) == ("confirmed", "fixed")
