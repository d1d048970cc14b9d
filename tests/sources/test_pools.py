import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import torch
from support import ROOT, fuzz, program, tensor

from fuzz.case.origin import model_of
from fuzz.case.profile import Profile
from fuzz.diagnose.real_use import architectures_with
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.eager.run import run_case
from fuzz.findings import rank
from fuzz.findings.record import FindingRecord
from fuzz.sources.draw import ops_named
from fuzz.sources.generator.table import OPS
from fuzz.sources.opinfo.source import OpInfo
from fuzz.sources.windows.cutting import outline_of
from fuzz.sources.windows.harvest import Harvest
from fuzz.sources.windows.source import Windows
from fuzz.sources.windows.window import Window
from fuzz.store.results import Results


def test_a_window_is_a_models_own_steps_at_small_sizes():
    layers = [torch.nn.Conv2d(3, 96, 3), torch.nn.BatchNorm2d(96), torch.nn.GELU(), torch.nn.AdaptiveAvgPool2d(1)]
    with torch.no_grad():
        whole = record_model(FlatModule(torch.nn.Sequential(*layers).eval(), (torch.randn(1, 3, 64, 48),), {})).case
    harvest = Harvest(random.Random(0))
    assert harvest.add("test/stem", outline_of(whole))
    for sample in harvest.samples:
        case = Window.from_json(sample.program).filled(np.random.default_rng(0))
        assert " ".join(sample.ops) in " ".join(step.op for step in whole.steps)
        assert max(array.size for array in run_case(case).types.values()) <= 2048


def test_only_an_unperturbed_window_names_its_model():
    source = Windows()
    cases = [source.case(1, index, Profile(flexible=0.2)) for index in range(200)]
    named = [case for case in cases if model_of(case)]
    assert 60 < len(named) < 160
    assert {model_of(case).partition("/")[0] for case in named} == {"torchvision", "timm", "transformers"}
    windows = {(sample.name, sample.ops) for sample in source.samples}
    assert all((model_of(case), tuple(step.op for step in case.steps)) in windows for case in named)


def test_pools_follow_a_profile_and_are_deterministic():
    profile = Profile(ops=ops_named(["add", "mul", "relu", "sum"]), dtypes=("float32",), max_rank=3, gradients=1)
    for source in (Windows(), OpInfo()):
        cases = [source.case(1, index, profile) for index in range(20)]
        assert cases == [type(source)().case(1, index, profile) for index in range(20)]
        assert all(case.tracked and {step.op for step in case.steps} <= profile.ops for case in cases)
        assert not source.themes(replace(profile, weights=True))
    assert len(OpInfo().ops - OPS.keys()) > 100


def test_drawing_imports_no_library_of_models_and_none_of_torchs_tests():
    code = """
import sys
from fuzz.case.profile import Profile
from fuzz.sources.draw import SOURCES
for source in SOURCES:
    source.case(0, 0, Profile())
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "fuzz.sources.opinfo.source" in loaded
    assert not {"torchvision", "timm", "transformers", "torch.testing._internal.opinfo"} & set(loaded)


def test_a_cause_that_a_real_model_triggers_names_it(tmp_path):
    backend = "control:precision=fp32,fault=raise,op=hardswish_"
    fuzz("run", "-b", backend, "--ops", "hardswish_", "--cases", 20, "--seed", 1, "-j", 1, "--no-compare", cwd=tmp_path)
    [record] = Results(tmp_path / "results").finding_records().values()
    assert record.models and record.models[0] in rank.reason(record)


def test_real_architectures_are_counted_by_their_use_of_an_op():
    def count(text):
        return architectures_with(program(text, x=tensor(1, 2, 3, 3), w=tensor(2, 2, 1, 1, role="constant")))

    assert (
        count("t = conv2d(x, w)") > count("t = conv2d(x, w); u = gelu(t)") > count("t = conv2d(x, w); u = tan(t)") == 0
    )


def test_a_real_model_lifts_a_bug_only_above_others_of_equal_harm():
    details = {
        "refused": {"outcome": "unsupported", "models": ["timm/a"]},
        "silent": {"outcome": "value"},
        "made up": {"outcome": "error"},
        "real": {"outcome": "error", "models": ["timm/a"]},
    }
    rows = [
        {"signature": name, "family": name, "state": "failing", "steps": "1", "hits": "1"} | details[name]
        for name in details
    ]
    records = {name: FindingRecord.from_json(stored) for name, stored in details.items()}
    assert [row["signature"] for row in rank.ranked(rows, records)] == ["silent", "real", "made up", "refused"]
