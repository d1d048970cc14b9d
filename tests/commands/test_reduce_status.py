"""`fuzz reduce` and `fuzz.check` pass only when everything that was asked about has been judged."""

import torch
from support import fuzz, needs_backend

import fuzz as api

#: Tracing follows the branch that the example takes, which gives what the other does. Export refuses to choose.
ONE_FRONTEND = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x.relu() if x.sum() > 0 else x.clamp(min=0)
def build():
    return Model().eval(), (torch.rand(2, 3),)
"""


def test_one_frontend_cannot_vouch_for_the_other(tmp_path):
    (tmp_path / "model.py").write_text(ONE_FRONTEND)
    done = fuzz("reduce", "model.py:build", "-b", "coreml", cwd=tmp_path, status=125)
    assert "Name the frontend that you ship with, as in `--backend coreml:frontend=trace`" in done.stdout


@needs_backend("ttnn:mode=mock")
def test_a_named_backend_that_was_not_checked_is_not_covered_by_one_that_agrees():
    reduction = api.check(torch.nn.ReLU().eval(), torch.rand(2, 3), ["control", "ttnn:mode=mock"])
    assert [attempt.result.outcome for attempt in reduction.attempts] == ["agree", "unchecked"]
    assert not reduction and "could not be checked" in repr(reduction)


@needs_backend("ttnn:mode=mock")
def test_a_script_for_one_backend_says_nothing_of_another_that_was_named(tmp_path):
    (tmp_path / "model.py").write_text(ONE_FRONTEND)
    backends = ("-b", "coreml:frontend=trace", "-b", "ttnn:mode=mock")
    done = fuzz("reduce", "model.py:build", *backends, "--fix", "fix.py", cwd=tmp_path, status=125)
    assert "Wrote fix.py" in done.stdout and "ttnn could not be checked" in done.stdout
