"""A test that does not run is counted or named, and cannot stop running in CI unnoticed."""

import os
import subprocess
import sys

import pytest
from support import ROOT

SAMPLE = """
import pytest

def test_plain(): pass

@pytest.mark.only_with_all
def test_slow(): pass

@pytest.mark.skipif(True, reason="needs a library")
def test_skipped(): pass

@pytest.mark.needs_machine("a card", False)
def test_on_a_card(): pass
"""


@pytest.fixture
def run_sample(tmp_path):
    def run(*flags, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "FUZZ_REQUIRE_ALL"}
        variables |= {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "selection", *flags]
        return subprocess.run(command, cwd=tmp_path, env=inherited | variables, capture_output=True, text=True).stdout

    (tmp_path / "test_sample.py").write_text(SAMPLE)
    return run


@pytest.mark.parametrize("flags", [(), ("-p", "xdist.plugin", "-n1")], ids=["alone", "xdist"])
def test_a_run_counts_what_it_left_out_and_names_each_skip(run_sample, flags):
    output = run_sample(*flags)
    assert "1 passed, 2 skipped" in output and "Left out: 1 " in output
    assert "::test_skipped: needs a library" in output and "::test_on_a_card: needs a card" in output


def test_in_ci_only_a_test_that_needs_another_machine_may_be_skipped(run_sample):
    output = run_sample("--all", FUZZ_REQUIRE_ALL="1")
    assert "2 passed, 1 skipped, 1 error" in output and "Left out" not in output
    assert "forbids this skip: needs a library" in output and "::test_on_a_card: needs a card" in output
