import textwrap

from support import CASES, ROOT, fuzz, json_lines

import fuzz as api

MODELS = ROOT / "tests/models"


def model(tmp_path, body, returned="Model().eval(), (torch.rand(2, 3),)"):
    head = "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x):\n"
    (tmp_path / "model.py").write_text(f"{head}{textwrap.indent(body, ' ' * 8)}\ndef build():\n    return {returned}\n")
    return f"{tmp_path}/model.py:build"


def test_a_model_reduces_to_its_pass_its_line_and_a_workaround(tmp_path):
    (tmp_path / "small.py").write_text((MODELS / "log_binomial.py").read_text().replace("512", "48"))
    backend = "coreml:precision=fp32"
    (cause,) = json_lines(fuzz("reduce", "small.py:build", "-b", backend, "--json", cwd=tmp_path, status=1))
    assert cause["culprit"] == "fuse_elementwise_to_batchnorm"
    assert cause["places"] == ["small.py:20 (BinomialBins)"]
    assert "remove_passes" in cause["workaround"]
    written = tmp_path / cause["case"]
    assert len(api.read_case(written).steps) <= 3 and written.stat().st_size < 2000


def test_every_missing_op_is_listed_with_its_line():
    reduction = api.reduce(f"{MODELS}/missing_ops.py:build", "coreml:frontend=trace")
    lines = {cause.result.culprit: cause.places[0].split(":")[1].split()[0] for cause in reduction.causes}
    assert lines == {"normal_": "14", "_record_function_enter_new": "15", "lgamma": "17"}
    assert not reduction and "lgamma" in repr(reduction)


def test_a_model_whose_branches_agree_passes_and_says_where_the_data_decides(tmp_path):
    target = model(tmp_path, "return x * 2 if x.sum() > 0 else x + x", "Model().eval(), {'x': torch.rand(2, 3)}")
    reduction = api.reduce(target, "coreml:frontend=trace")
    assert reduction
    assert any("model.py:4" in note for note in reduction.attempts[0].notes)


def test_a_model_that_fails_only_as_it_stands_is_not_called_healthy(tmp_path):
    target = model(tmp_path, "return x.lgamma() if torch.jit.is_tracing() else x.relu()")
    output = fuzz("reduce", target, "-b", "coreml:frontend=trace", status=1).stdout
    assert "its recording does not" in output and "model.py:4" in output


def test_a_failure_of_the_model_alone_is_listed_beside_the_causes_in_its_recording(tmp_path):
    target = model(tmp_path, "return (x.acosh() if torch.jit.is_tracing() else x).lgamma()")
    (attempt,) = api.reduce(target, "coreml:frontend=trace").attempts
    assert [cause.result.culprit for cause in attempt.causes] == ["lgamma", "acosh"]
    assert all("model.py:4" in cause.places[0] for cause in attempt.causes) and not attempt.unexplained


def test_a_saved_program_and_a_case_file_reduce(tmp_path):
    import torch

    class Model(torch.nn.Module):
        def forward(self, x):
            return (x.exp().tanh() + 1).sum(0)

    torch.export.save(torch.export.export(Model(), (torch.rand(2, 3),)), tmp_path / "model.pt2")
    (cause,) = api.reduce(tmp_path / "model.pt2", "control:fault=scale,op=tanh").causes
    assert cause.result.signature == "control-value-tanh"
    assert api.reduce(CASES / "agree/cancellation.json", "control")


def test_drift_in_a_plain_case_reduces_to_a_case_that_still_shows_it(tmp_path):
    case, flags = CASES / "other/ttnn-resize-from-indices.json", ("-b", "control:precision=bf16", "--strict", "--json")
    (cause,) = json_lines(fuzz("reduce", case, *flags, cwd=tmp_path, status=1))
    (again,) = json_lines(fuzz("replay", cause["case"], *flags, cwd=tmp_path, status=1))
    assert again["outcome"] == "precision" and len(api.read_case(tmp_path / cause["case"]).steps) == 1
