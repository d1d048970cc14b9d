"""A user's weights and inputs reach no case, report or stored result, unless the user asks."""

import re
import shutil
import sys
from dataclasses import replace

import pytest
from support import ROOT, fuzz, json_lines, program, tensor

import fuzz as api
from fuzz.case.document import to_text
from fuzz.case.model import Array

TRACE = "coreml:frontend=trace"
#: The user's numbers all have 731 or 917 among their first digits, and no made-up number has.
THEIRS = re.compile(r"\b(\d{0,3}\.)?(731|917)")

OVERFLOW = """
import torch
def build():
    layer = torch.nn.Linear(3, 2, bias=False).eval()
    layer.weight.data = torch.tensor([[107.731, -106.917, 105.731]] * 2)
    return layer, (torch.tensor([[213.917, -212.731, 214.917]]),)
"""
SCALED = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(1.7319))
    def forward(self, tokens, x):
        return (x.tanh() + tokens) * self.gain.item()
def build():
    return Model().eval(), (torch.tensor([731, 917]), torch.tensor([0.731, 0.917]))
"""


def test_an_overflow_is_shown_on_made_up_numbers(tmp_path):
    (tmp_path / "model.py").write_text(OVERFLOW)
    (row,) = json_lines(fuzz("reduce", "model.py:build", "-b", TRACE, "--json", cwd=tmp_path, status=1))
    written = (tmp_path / row["case"]).read_text()
    assert not THEIRS.search(re.sub('"checksum".*', "", written))
    assert (row["outcome"], row["user_data"]) == ("overflow", False)
    report = fuzz("repro", row["case"], "--issue", cwd=tmp_path, status=0)
    assert "linear" in report.stdout and not THEIRS.search(report.stdout) and not report.stderr
    assert not [path for path in (tmp_path, ROOT, sys.prefix) if str(path) in report.stdout + written]


def test_values_from_inside_the_model_and_scalars_from_its_weights_are_replaced(tmp_path):
    (tmp_path / "model.py").write_text(SCALED)
    (cause,) = api.reduce(f"{tmp_path}/model.py:build", "control:fault=scale,op=mul").causes
    case = cause.result.program
    assert not THEIRS.search(to_text(case) + cause.result.detail + cause.workaround)
    assert case.origin is None


def test_a_model_case_without_a_mark_is_reported_on_made_up_numbers(tmp_path):
    case = program("t = tanh(x)", x=tensor(2, data=[0.731, -0.917]))
    (tmp_path / "old.json").write_text(to_text(replace(case, origin="model")))
    done = fuzz("repro", "old.json", "--issue", "-b", "control:fault=scale,op=tanh,size=0.1", cwd=tmp_path, status=0)
    assert "tanh" in done.stdout and not THEIRS.search(done.stdout)
    assert "made-up numbers replace them" in done.stderr


def test_numbers_that_the_fault_needs_stay_private_until_the_user_asks(tmp_path):
    """The product is just past the range of fp16, and made-up numbers of that size stay inside it."""
    case = program("t = mul.Tensor(x, 9.731917)", x=tensor(1, data=[6800.917]))
    (tmp_path / "part.json").write_text(to_text(replace(case, origin="model")))
    said = fuzz("reduce", "part.json", "-b", f"{TRACE},precision=fp16", cwd=tmp_path, status=1).stdout
    assert "holds your model's own weights and inputs" in said
    (path,) = tmp_path.glob("reduced/*.json")
    assert THEIRS.search(path.read_text()) and api.read_case(path).may_hold_user_data

    refused = fuzz("repro", path, cwd=tmp_path, status=125)
    assert not refused.stdout and "--include-my-data" in refused.stderr
    assert THEIRS.search(fuzz("repro", path, "--issue", "--include-my-data", cwd=tmp_path, status=0).stdout)

    (row,) = json_lines(fuzz("replay", path, "--record", "--json", "--junit", "out/junit.xml", cwd=tmp_path, status=1))
    assert not re.search(r"\d\.\d", row["detail"])
    stored = [file.read_text() for folder in ("results", "out") for file in (tmp_path / folder).rglob("*.*")]
    assert stored and not any(THEIRS.search(text) for text in stored)


def test_a_path_in_the_results_cannot_make_repro_print_a_file_outside_the_corpus(tmp_path):
    name = "libtorch-gradient-max.json"
    shutil.copytree(ROOT / "tests/released/format-1", tmp_path, dirs_exist_ok=True)
    (tmp_path / "corpus" / name).rename(tmp_path / name)
    for file in (tmp_path / "results/findings.csv", tmp_path / "results/details" / name):
        file.write_text(file.read_text().replace(name, f"../{name}"))
    done = fuzz("repro", "libtorch-max-gradient", cwd=tmp_path, status=2)
    assert not done.stdout and "has no case" in done.stderr


@pytest.mark.parametrize(
    ("dtype", "ours", "theirs"),
    [
        ("float32", [300.5, -270.25, 0.011, 0.0], [-0.009, 0.0, 499.0, 256.5]),
        ("float16", [0.7, "inf", 0.9, 0.6], ["inf", 0.51, 0.99, 0.8]),
        ("int64", [4001, 17, 0, 17], [0, 2100, 2100, 900]),
        ("bool", [True, False, False, False], [False, True, True, False]),
        ("complex64", [[1.1, 2.3]] * 4, [[3.9, 1.7], [2.2, 2.1]] * 2),
    ],
)
def test_made_up_data_is_the_same_for_any_data_of_that_rough_size(dtype, ours, theirs):
    from fuzz.reducer.made_up import made_up_cases

    def made_up(data):
        case = program("t = clone(x)", x=tensor(4, data=data, dtype=dtype))
        case = replace(case, calls=[{"x": Array(dtype=dtype, shape=[4], data=data[::-1])}])
        return [to_text(candidate) for candidate in made_up_cases(case)]

    assert made_up(ours) == made_up(theirs) != []
