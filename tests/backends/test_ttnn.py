import os
from dataclasses import replace

import pytest
from support import CASES, fuzz, is_ready, json_lines, spec

from fuzz.backends.registry import find_backend
from fuzz.case.reading import read_case
from fuzz.diagnose.identify import replay
from fuzz.diagnose.investigate import investigate
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.probe import probe_case
from fuzz.sources.generated.stream import generate_case

pytestmark = pytest.mark.skipif(not is_ready("ttnn:mode=mock"), reason="ttnn has no wheel here")
simulator = pytest.mark.skipif("TT_METAL_SIMULATOR" not in os.environ, reason="needs Tenstorrent's simulator")
SIMULATED = os.environ.get("FUZZ_TEST_TTNN", "ttnn")  # such as ttnn@0.76.0, to match the simulator


def case_of(name):
    return read_case(CASES / f"other/ttnn-{name}.json")


@pytest.mark.parametrize("arch", ["wormhole", "blackhole"])
@pytest.mark.parametrize(
    ("name", "outcome"), [("add-scalar-to-vector", "agree"), ("cat-empty", "crash"), ("transpose-vector", "error")]
)
def test_the_mock_sees_shapes_errors_and_crashes(examiner, name, outcome, arch):
    assert examiner.examine(case_of(name), spec(f"ttnn:mode=mock,arch={arch}")).outcome == outcome


def test_a_value_fault_is_unchecked_on_the_mock_and_nothing_is_left_behind(tmp_path):
    case = CASES / "other/ttnn-int-square.json"
    (result,) = json_lines(fuzz("replay", case, "-b", "ttnn:mode=mock", "--json", cwd=tmp_path, status=125))
    assert (result["outcome"], result["caveat"]) == ("unchecked", "device values were not checked")
    assert list(tmp_path.iterdir()) == []


def test_a_vector_that_gains_an_axis_in_from_torch_is_found_and_reduced(examiner, tmp_path, monkeypatch):
    """No release that can be installed still has this bug, so the worker's ttnn is given it."""
    (tmp_path / "widening.py").write_text(
        "from fuzz.backends.ttnn.start import Device\n"
        "import ttnn\n"
        "real = ttnn.from_torch\n"
        "ttnn.from_torch = lambda x, **it: real(x[None] if x.dim() == 1 and 'device' in it else x, **it)\n"
    )
    chosen, backend = spec("ttnn:mode=mock"), find_backend("ttnn")
    launch = backend.launch(chosen)
    command = (*launch.command[:2], "widening:Device", "mock")
    widening = replace(launch, command=command, environment=(*launch.environment, ("PYTHONPATH", str(tmp_path))))
    monkeypatch.setattr(backend, "launch", lambda spec: widening)
    cases = (generate_case(0, index, backend.profile(chosen)) for index in range(100))
    hits = (probe_case(examiner, case, chosen, Knowledge(), "").hit for case in cases)
    small = investigate(examiner, next(hit for hit in hits if hit and hit.outcome == "shape").case, chosen).case
    assert len(small.steps) == 1
    assert {len(each.shape) for each in small.tensors.values()} == {1}


@simulator
def test_the_simulator_checks_values(examiner):
    chosen = spec(f"{SIMULATED}:mode=simulator")
    assert examiner.examine(case_of("add-scalar-to-vector"), chosen).values_checked
    if chosen.release == "0.76.0":
        assert examiner.examine(case_of("int-square"), chosen).outcome == "value"


@simulator
def test_strict_names_the_step_that_drifts_in_bfloat16(examiner):
    judged = replay(examiner, case_of("resize-coordinates"), spec(f"{SIMULATED}:mode=simulator,dtype=bfloat16"), True)
    assert (judged.outcome, judged.culprit) == ("precision", "arange")


def test_the_users_choice_of_cards_does_not_hide_the_mock(monkeypatch):
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "3")
    ran = fuzz("replay", CASES / "other/ttnn-add-scalar-to-vector.json", "--backend", "ttnn:mode=mock", "--json")
    assert [row["outcome"] for row in json_lines(ran)] == ["agree"]
