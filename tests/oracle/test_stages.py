import pytest
import torch
from support import program, tensor

import fuzz
from fuzz.backends import registry
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call

CASE = program("a = neg(x); t = abs(a)", x=tensor(1, data=[2.0]))
RIGHT, WRONG = ([fuzz.from_torch(torch.tensor([value]))] for value in (2.0, 5.0))


class Stack(fuzz.Backend):
    name = summary = "stack"
    rules = (fuzz.Rule("unsupported", "its checks", file="checks.py$"),)
    status = launch = None

    def stages(self, spec):
        phases = (fuzz.Phase.CAPTURE, fuzz.Phase.LOWER, fuzz.Phase.OPTIMISE, fuzz.Phase.RUN)
        return [fuzz.Stage(str(phase), phase, f"owner of {phase}", "1") for phase in phases]


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.setattr(registry, "find_backend", lambda name: Stack())


def verdict(seen):
    return judge_call(CASE, run_case(CASE), seen, registry.resolve(fuzz.Spec("stack")))


@pytest.mark.parametrize(
    ("lowered", "optimised", "stage"), [(WRONG, WRONG, "lower"), (RIGHT, WRONG, "optimise"), (RIGHT, RIGHT, "run")]
)
def test_the_first_stage_whose_outputs_are_wrong_is_blamed(lowered, optimised, stage):
    snapshots = [fuzz.Snapshot("", lowered, stage="lower"), fuzz.Snapshot("", optimised, stage="optimise")]
    assert verdict(fuzz.Observation(WRONG, snapshots=snapshots)).stage == stage


@pytest.mark.parametrize(
    ("stage", "file", "outcome"),
    [("capture", "a.py", "unchecked"), ("lower", "a.py", "error"), ("lower", "lib/checks.py", "unsupported")],
)
def test_a_failure_is_sorted_by_where_it_was_raised(stage, file, outcome):
    failure = fuzz.Failure(stage, "ValueError", "no", frames=(fuzz.Frame(file, "f"),))
    assert verdict(fuzz.Observation(failure=failure)).outcome == outcome


def test_a_step_that_fell_back_to_the_cpu_was_not_checked():
    assert verdict(fuzz.Observation(RIGHT, delegated=[0, 1])).outcome == "agree"
    partly = verdict(fuzz.Observation(RIGHT, delegated=[0]))
    assert (partly.outcome, partly.detail) == ("unchecked", "the backend left abs to the CPU")
