"""TT-NN on the mock device, and on the simulator where one is installed."""

import os
from dataclasses import replace

import pytest
import torch
from support import CASES, constant, fuzz, is_ready, json_lines, needs_backend, needs_machine, program, spec, tensor

from fuzz.backends.registry import resolve
from fuzz.backends.ttnn.documented import float32_precision
from fuzz.case.reading import read_case
from fuzz.diagnose.identify import replay
from fuzz.diagnose.investigate import investigate
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.probe import probe_case
from fuzz.sources.generator.stream import generate_case

pytestmark = needs_backend("ttnn:mode=mock")
SIMULATED = os.environ.get("FUZZ_TEST_TTNN", "ttnn")  # such as ttnn@0.76.0, to match the simulator
simulator = needs_machine("Tenstorrent's simulator", is_ready(f"{SIMULATED}:mode=simulator"))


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
        "ttnn.from_torch = lambda x, **rest: real(x[None] if x.dim() == 1 and 'device' in rest else x, **rest)\n"
    )
    chosen = spec("ttnn:mode=mock")
    backend = resolve(chosen)
    launch = backend.launch()
    command = (*launch.command[:2], "widening:Device", "mock")
    widening = replace(launch, command=command, environment=(*launch.environment, ("PYTHONPATH", str(tmp_path))))
    monkeypatch.setattr(backend.declared, "launch", lambda spec: widening)
    cases = (generate_case(0, index, backend.profile()) for index in range(100))
    hits = (probe_case(examiner, case, chosen, Knowledge(), "").hit for case in cases)
    small = investigate(examiner, next(hit for hit in hits if hit and hit.outcome == "shape").case, chosen).case
    assert len(small.steps) == 1
    assert {len(leaf.shape) for leaf in small.tensors.values()} == {1}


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


@simulator
@needs_backend("torch-ttnn:mode=mock")
def test_strict_shows_that_drift_through_torch_ttnn(examiner):
    """The indices are an input here, since torch-ttnn folds a program of constants on the CPU."""
    chosen = spec(SIMULATED.replace("ttnn", "torch-ttnn:mode=simulator").replace("@", ",ttnn="))
    judged = replay(examiner, case_of("resize-from-indices"), chosen, True)
    assert (judged.outcome, judged.culprit) == ("precision", "add")


def test_the_users_choice_of_cards_does_not_hide_the_mock(monkeypatch):
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "3")
    ran = fuzz("replay", CASES / "other/ttnn-add-scalar-to-vector.json", "--backend", "ttnn:mode=mock", "--json")
    assert [row["outcome"] for row in json_lines(ran)] == ["agree"]


class Block(torch.nn.Module):
    """The ops of a ResNet, then those of a transformer."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(32, 32, 3, padding=1), torch.nn.BatchNorm2d(32)
        self.linear, self.layer_norm = torch.nn.Linear(32, 32), torch.nn.LayerNorm([4, 32])

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += x
        y = torch.nn.functional.max_pool2d(y.relu_(), 2)
        y = torch.nn.functional.adaptive_avg_pool2d(torch.nn.functional.interpolate(y, scale_factor=2), 2)
        y = self.layer_norm(self.linear(y.flatten(2).transpose(1, 2)))[None]
        return torch.nn.functional.scaled_dot_product_attention(y, y, y)


def test_a_vision_model_with_attention_runs_whole_on_the_mock(examiner):
    case = record_model(FlatModule(Block().eval(), (torch.rand(1, 32, 8, 8),), {})).case
    verdict = examiner.examine(case, spec("ttnn:mode=mock,dtype=bfloat16"))
    assert (verdict.outcome, verdict.detail) == ("agree", "")


@pytest.mark.parametrize(
    "options", ["dtype=bfloat8_b", "memory=height", "memory=width", "memory=block", "memory=height,layout=row_major"]
)
def test_block_floats_and_shards_reach_the_device(examiner, options):
    case = program("a = relu(x); t = add.Tensor(a, y)", x=tensor(2, 33, 64), y=constant(2, 33, 64))
    verdict = examiner.examine(case, spec(f"ttnn:mode=mock,{options}"))
    assert (verdict.outcome, verdict.detail) == ("agree", "")


@pytest.mark.parametrize("layout", ["tile", "row_major"])
@pytest.mark.parametrize("memory", ["height", "width", "block"])
def test_the_shards_that_we_choose_fit_their_tensor(examiner, memory, layout):
    for shape in ((1, 1), (3, 33, 5), (2, 130), (64, 64)):
        case = program("t = alias(x)", x=tensor(*shape))
        verdict = examiner.examine(case, spec(f"ttnn:mode=mock,memory={memory},layout={layout}"))
        assert (verdict.outcome, verdict.detail) == ("agree", "")


def test_shards_that_ttnn_will_not_take_are_no_bug(examiner):
    wide = program("t = alias(x)", x=tensor(1, 2**16))
    assert examiner.examine(wide, spec("ttnn:mode=mock,memory=height")).outcome == "unchecked"
    tilizing = program("t = softmax.int(x, -1)", x=tensor(3, 64))
    assert examiner.examine(tilizing, spec("ttnn:mode=mock,memory=width,layout=row_major")).outcome == "unsupported"


def test_a_refusal_that_many_ops_share_is_one_cause(examiner):
    bools = tensor(2, 2, data=[True, False, True, True], dtype="bool")
    cases = (program(text, x=bools) for text in ("t = logical_or(x, x)", "t = amax(x, [0])", "t = logical_not(x)"))
    assert {investigate(examiner, case, spec("ttnn:mode=mock")).case.finding.family for case in cases} == {
        "ttnn-no_bool"
    }


@pytest.mark.parametrize(
    ("text", "precision"),
    [
        ("a = mul.Tensor(x, 2); t = gelu(a)", "float32"),
        ("t = mean(x)", "float32"),
        ("t = cumsum(x, 0)", "tfloat32"),
        ("t = matmul(x, x)", "tfloat32"),
        ("t = avg_pool2d(x, [1])", "bfloat16"),
    ],
)
def test_float32_is_judged_at_the_precision_of_its_ops(text, precision):
    assert resolve(spec("ttnn")).arithmetic(program(text, x=tensor(1, 2, 2))).precision == precision


@simulator
def test_a_campaign_keeps_to_the_dtypes_that_an_op_documents(examiner):
    verdict = examiner.examine(program("t = erf(x)", x=tensor(2)), spec(f"{SIMULATED}:operands=documented"))
    assert verdict.values_checked
    if SIMULATED.endswith("@0.76.0"):
        assert examiner.examine(case_of("int-square"), spec(f"{SIMULATED}:operands=documented")).outcome == "skipped"


def test_reductions_are_held_to_float32_only_in_a_release_that_documents_it():
    assert float32_precision(program("t = mean(x)", x=tensor(2)), "0.76.0") == "tfloat32"


@pytest.mark.parametrize(
    ("text", "dtype", "options", "outcome"),
    [
        ("t, i = sort(x)", "float32", "layout=row_major", "error"),
        ("t = softmax.int(x, 1)", "float32", "layout=row_major", "unsupported"),
        ("t = max(x)", "int32", "layout=row_major,operands=documented", "skipped"),
        ("t = max(x)", "int32", "layout=tile,operands=documented", "agree"),
        ("t = cumsum(x, 0)", "float32", "memory=height,operands=documented", "skipped"),
    ],
)
def test_a_use_is_sorted_by_what_its_op_documents(examiner, text, dtype, options, outcome):
    case = program(text, x=tensor(2, 2, dtype=dtype, data=[3, 1, 2, 4]))
    assert examiner.examine(case, spec(f"ttnn:mode=mock,{options}")).outcome == outcome
