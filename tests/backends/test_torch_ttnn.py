"""torch-ttnn on the mock device."""

from dataclasses import replace

import pytest
from support import CASES, needs_backend, program, spec, tensor

from fuzz.backends.messages import Failure
from fuzz.backends.registry import resolve
from fuzz.backends.torch_ttnn.rules import RULES
from fuzz.case.reading import read_case
from fuzz.diagnose.investigate import investigate

BACKEND = "torch-ttnn:mode=mock"
installed = needs_backend(BACKEND)
VECTOR = read_case(CASES / "other/ttnn-add-scalar-to-vector.json")


@installed
def test_the_reported_vector_keeps_its_shape(examiner):
    assert examiner.examine(VECTOR, spec(BACKEND)).outcome == "agree"


@installed
def test_a_vector_that_gains_an_axis_in_ttnn_is_found_through_it(examiner, tmp_path, monkeypatch):
    """No release that can be installed still has this bug, so the worker's ttnn is given it."""
    (tmp_path / "widening.py").write_text(
        "import fuzz.backends.ttnn.start\n"
        "import ttnn\n"
        "real = type(ttnn.from_torch).__call__\n"
        "def call(op, *args, **rest):\n"
        "    widens = op is ttnn.from_torch and args[0].dim() == 1\n"
        "    return real(op, *([args[0][None], *args[1:]] if widens else args), **rest)\n"
        "type(ttnn.from_torch).__call__ = call\n"
        "from fuzz.backends.torch_ttnn.start import Compiler\n"
    )
    backend = resolve(spec(BACKEND))
    launch = backend.launch()
    path = ("PYTHONPATH", f"{tmp_path}:{dict(launch.environment)['PYTHONPATH']}")
    command = (*launch.command[:2], "widening:Compiler", "mock")
    widening = replace(launch, command=command, environment=(*launch.environment, path))
    monkeypatch.setattr(backend.declared, "launch", lambda spec: widening)
    verdict = examiner.examine(VECTOR, backend.spec)
    assert (verdict.outcome, verdict.actual[0].shape) == ("shape", [1, 5])


@installed
@pytest.mark.parametrize(
    ("text", "left"),
    [("a = relu(x); t = lgamma(a)", "lgamma"), ("a = arange(3); t = add.Tensor(x, a)", "arange")],
    ids=["not lowered", "computed ahead"],
)
def test_a_step_that_the_device_did_not_run_is_not_checked(examiner, text, left):
    verdict = examiner.examine(program(text, x=tensor(3)), spec(BACKEND))
    assert (verdict.outcome, verdict.detail) == ("unchecked", f"the backend left {left} to the CPU")


@installed
def test_its_own_fault_is_distinguished_from_a_fault_of_ttnn(examiner):
    own = examiner.examine(program("t = max_pool2d(x, [1, 1])", x=tensor(1, 2, 2)), spec(BACKEND))
    assert (own.outcome, own.stage) == ("error", "lower")
    theirs = investigate(examiner, read_case(CASES / "other/ttnn-cat-empty.json"), spec(BACKEND)).case.finding
    assert (theirs.outcome, theirs.family) == ("crash", "ttnn-sigfpe-empty")


@pytest.mark.parametrize(
    ("kind", "message", "outcome"),
    [
        ("TypeError", "__call__(): incompatible function arguments.", "unchecked"),
        ("AttributeError", "module 'ttnn' has no attribute 'moreh'", "unchecked"),
        ("AttributeError", "'int' object has no attribute 'meta'", None),
    ],
)
def test_only_a_version_mismatch_is_unchecked(kind, message, outcome):
    assert next((rule.outcome for rule in RULES if rule.matches(Failure("lower", kind, message))), None) == outcome
