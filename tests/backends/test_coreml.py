import subprocess
import sys
from dataclasses import replace

import pytest
from benchmarks.reduction import buried, reduced
from support import CASES, ROOT, program, spec, tensor

from fuzz.api.selection import specs_for
from fuzz.backends.registry import find_backend, resolve
from fuzz.case.reading import read_case
from fuzz.diagnose.identify import replay
from fuzz.sources.generator.stream import generate_case


def folder(name):
    return pytest.mark.parametrize("path", sorted((CASES / name).glob("*.json")), ids=lambda path: path.stem)


@folder("known")
def test_a_known_fault_replays_as_recorded(examiner, path):
    case = read_case(path)
    judged = replay(examiner, case, specs_for(case, [])[0])
    assert judged.outcome == case.finding.outcome
    assert case.finding.culprit in (None, judged.culprit)


@folder("agree")
@pytest.mark.parametrize("options", ["precision=fp32", "precision=fp16", "frontend=export"])
def test_a_correct_case_is_no_finding(examiner, path, options):
    verdict = examiner.examine(read_case(path), spec(f"coreml:{options}"))
    assert verdict.outcome in ("agree", "precision", "skipped") or verdict.unjudged


@pytest.mark.parametrize("name", ["mul-add-widens-channel", "stack-then-split", "sub-ignores-alpha"])
def test_a_buried_fault_reduces_to_the_bare_ones_signature(examiner, name):
    case = read_case(CASES / f"known/{name}.json")
    chosen = specs_for(case, [])[0]
    bare, from_buried = (reduced(examiner, start, chosen).case for start in (case, buried(examiner, case, chosen, 17)))
    assert from_buried.finding.signature == bare.finding.signature
    assert len(from_buried.steps) <= len(case.steps)


def test_the_evaluator_covers_what_is_generated(examiner):
    profile = resolve(spec("coreml")).profile()
    outcomes = [examiner.examine(generate_case(3, index, profile), spec("coreml")).outcome for index in range(30)]
    assert outcomes.count("unchecked") <= 1
    assert outcomes.count("agree") > 12


def test_a_dynamic_axis_is_converted_once_and_run_at_both_sizes(examiner):
    before = examiner.runs
    assert examiner.examine(program("t = relu(x)", x=tensor(2, dynamic={"0": 5})), spec("coreml")).outcome == "agree"
    assert examiner.runs - before == 1


def test_without_the_pass_at_fault_the_conversion_is_right(examiner):
    case = replace(read_case(CASES / "known/mul-add-widens-channel.json"), finding=None)
    without, lines = find_backend("coreml").without_pass(spec("coreml"), "fuse_elementwise_to_batchnorm")
    assert examiner.examine(case, without).outcome == "agree"
    assert "common::fuse_elementwise_to_batchnorm" in lines


def test_the_evaluator_passes_a_sample_of_apples_tests():
    command = [sys.executable, "-m", "benchmarks", "mil-conformance", "iOS14/test_pool.py", "iOS14/test_reduction.py"]
    done = subprocess.run([*command, "--cap", "4"], cwd=ROOT / "scripts", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_export_takes_a_dynamic_axis_whose_first_size_is_1(examiner):
    case = program("t = any(x)", x=tensor(1, data=[0.25], dynamic={"0": 3}))
    assert examiner.examine(case, spec("coreml:frontend=export")).outcome == "value"
