"""What a release offered keeps working. The files under released/ are never edited."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, fuzz, json_lines

from fuzz.backends.spec import Spec
from fuzz.campaign.events import Plan
from fuzz.campaign.ledger import Ledger

FROZEN = ROOT / "tests/released/17e32a2"


@pytest.fixture(scope="module")
def after_the_program(tmp_path_factory):
    folder, variables = tmp_path_factory.mktemp("released"), os.environ | {"PYTHONPATH": str(FROZEN)}
    command = [sys.executable, FROZEN / "frozen_program.py"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_a_released_program_and_plugin_work_and_a_backend_with_a_hyphen_knows_its_findings(after_the_program):
    folder, site = after_the_program, {"PYTHONPATH": str(FROZEN)}
    plan = Plan((Spec("old-stack"),), folder / "corpus", folder / "results", seed=0)
    known = Ledger(plan).targets[0].knowledge.by_symptom
    assert [list(signatures) for signatures in known.values()] == [["old_stack-value-tanh"]]
    fuzz("nightly", "-b", "old-stack", "--cases", 1, "--jobs", 1, "--no-compare", cwd=folder, status=0, **site)
    (case,) = folder.glob("corpus/old_stack-value-tanh*.json")
    assert case.name in (folder / "results/junit.xml").read_text()
    assert len(pd.read_csv(folder / "results/findings.csv")) == 1
    # A worker that never reads `compiled_for` has built the program anew.
    anew = fuzz("replay", "cases/two-sizes.json", "-b", "old-stack:compiles=anew", "--json", cwd=folder, **site)
    assert [result["outcome"] for result in json_lines(anew)] == ["unchecked"]
