"""Rounding that ruins a model is a finding, with the op that does the harm. Rounding that does not is none."""

import re

import pytest
from support import ROOT, fuzz_here, only_with_all, source_at, spec

from fuzz.case.document import to_text
from fuzz.case.reading import parse_case

RUINED = [
    ("gates.py:far_positions", "mul", "self.rates", r"reach 6007.*cos after it.*10\.6 dB, where 20"),
    ("gates.py:class_id_as_float", "to", "argmax", "2131 becomes 2132"),
]
MORE_RUINED = [
    ("rounded.py:noise_behind_a_mask", "add", "x + 1000", "signal to noise"),
    ("rounded.py:variance_from_moments", "mean", "hidden.mean", "signal to noise"),
    ("rounded.py:state_that_stops_growing", "add_", "total.add_", "signal to noise"),
    ("rounded.py:position_through_a_float", "add", ".float() + 1", "2131 becomes 2132"),
    ("rounded.py:label_from_a_table", "index", "self.labels", r"400\d becomes"),
    ("rounded.py:ids_beside_scores", "to", "ids.to", "2131 becomes 2132"),
]


@pytest.mark.parametrize(
    ("target", "culprit", "line", "said"), [*RUINED, *(pytest.param(*row, marks=only_with_all) for row in MORE_RUINED)]
)
def test_harmful_rounding_has_its_op_its_line_and_a_case_that_replays(attempt, examiner, target, culprit, line, said):
    found = attempt(target)
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit, found.unexplained) == ("precision", culprit, "")
    assert line in source_at(cause.places[0])
    assert re.search(said, str(cause), re.DOTALL)
    if cause.result.program.outputs:
        case = parse_case(to_text(cause.result.program))
        assert examiner.examine(case, spec(case.finding.backend)).harm


@only_with_all
@pytest.mark.parametrize(
    "name",
    [
        "class_id_as_integer",
        "position_as_a_fraction",
        "large_rounded_and_clamped",
        "quantised_layers",
        "masked_scores",
    ],
)
def test_a_healthy_model_that_looks_like_those_passes(attempt, name):
    found = attempt(f"rounded.py:{name}")
    assert (found.result.ok, found.causes, found.unexplained) == (True, [], "")


@only_with_all
def test_a_fault_behind_a_mask_is_found(attempt):
    (cause,) = attempt("gates.py:fault_behind_a_mask", "coreml:frontend=export").causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "sub")


def test_random_numbers_of_the_wrong_dtype_are_found(attempt):
    (cause,) = attempt("gates.py:noise_in_half_precision").causes
    assert (cause.result.outcome, cause.result.culprit) == ("dtype", "rand")


def test_the_loss_from_compression_counts_only_against_a_given_bound(attempt):
    lenient = attempt("rounded.py:two_bit_weights")
    assert lenient.accuracy[0].snr < 20 and lenient.result.ok and not lenient.causes
    (cause,) = attempt("rounded.py:two_bit_weights", min_snr=20).causes
    assert (cause.result.outcome, cause.result.culprit) == ("precision", "palettize_weights")


@only_with_all
def test_the_bound_sets_the_status_and_the_fix_must_reach_it(tmp_path):
    command = ("reduce", f"{ROOT}/tests/models/gates.py:far_positions", "--backend", "coreml:frontend=trace")
    fuzz_here(*command, "--min-snr", 5, cwd=tmp_path, status=0)
    assert "in fp32" in fuzz_here(*command, cwd=tmp_path, status=1).stdout
