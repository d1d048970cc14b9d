"""A program that follows the manual of release 17e32a2, and passes on it. Never edit it.

It works in the current folder, and needs frozen_plugin.py on the path.
"""

import json
import pathlib
import subprocess
import sys

import torch

import fuzz

NAMES = """Ability Arithmetic Array Attempt Backend BackendError Bisection Call Campaign Case CaseError CaseModule Cause
Convention Difference Evidence Failure Fault Finding Frame Launch Library Observation Option Outcome Phase Profile
Program Reduction Release Request Result Role Rule Shortfall Snapshot Spec Stage Status Step Tensor bisect check
check_backend failure_from from_torch python_worker read_case reduce replay run to_torch"""
JSON_KEYS = {"case", "backend", "version", "evidence", "outcome", "signature", "culprit", "detail", "caveat"}
MODEL = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x.abs())
def build():
    return Model().eval(), (torch.ones(2),)
"""


def write_case(path, ops, **input_keys):
    names = ["x", *(f"t{index}" for index in range(len(ops)))]
    steps = [{"out": out, "op": f"aten.{op}.default", "args": [f"%{x}"]} for op, x, out in zip(ops, names, names[1:])]
    x = {"role": "input", "dtype": "float32", "shape": [2], "data": [0.5, 2.0], **input_keys}
    document = {"format": 1, "tensors": {"x": x}, "steps": steps, "outputs": names[-1:]}
    pathlib.Path(path).write_text(json.dumps(document))
    return path


def command(*words, status):
    done = subprocess.run([sys.executable, "-P", "-m", "fuzz", *words], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def raises(error, function, *arguments):
    try:
        function(*arguments)
    except error:
        return True
    return False


assert all(name in fuzz.__all__ and getattr(fuzz, name) for name in NAMES.split())
assert fuzz.check_backend("old-stack") == []

# Replaying cases.
pathlib.Path("cases").mkdir()
for op in ("abs", "cos", "erf", "tanh"):
    write_case(f"cases/{op}.json", [op])
write_case("cases/two-sizes.json", ["abs"], dynamic={"0": 3})
results = fuzz.replay("cases", "old-stack")
assert all(isinstance(result, fuzz.Result) for result in results)
assert [result.outcome for result in results] == ["agree", "error", "unsupported", "value", "agree"], results
wrong = results[3]
assert (wrong.signature, wrong.culprit) == ("old_stack-value-tanh", "tanh")
assert (wrong.version, wrong.evidence) == ("1.0", "native")
(line,) = json_lines(command("replay", "cases/tanh.json", "--backend", "old-stack", "--json", status=1))
assert line.keys() >= JSON_KEYS and (line["backend"], line["signature"]) == ("old-stack:compiles=once", wrong.signature)

# Reducing a case, a model's file and a live module.
reduction = fuzz.reduce(write_case("chain.json", ["abs", "tanh", "exp"]), "old-stack")
(cause,) = reduction.causes
assert not reduction and isinstance(reduction, fuzz.Reduction) and isinstance(cause, fuzz.Cause)
assert (cause.result.signature, cause.places, cause.workaround) == (wrong.signature, [], "")
pathlib.Path("model.py").write_text(MODEL)
(cause,) = fuzz.reduce("model.py:build", "old-stack").causes
assert cause.result.outcome == "value" and "model.py:4" in str(cause.places[0]), cause.places
checked = fuzz.check(torch.nn.ReLU().eval(), torch.ones(2), backend="old-stack")
(attempt,) = checked.attempts
assert checked and not checked.causes and len(attempt.accuracy) == 1 and not attempt.unchecked
(line,) = json_lines(command("reduce", "chain.json", "--backend", "old-stack", "--json", status=1))
assert line.keys() >= JSON_KEYS | {"places", "unchecked"}
assert [step.op for step in fuzz.read_case(line["case"]).steps] == ["aten.tanh.default"]
assert command("repro", line["case"], status=0) == "value in 1 step on 1.0\n"

assert raises(fuzz.CaseError, fuzz.read_case, "none.json")
assert raises(fuzz.BackendError, fuzz.replay, "cases", "no-such-backend")
assert raises(fuzz.BackendError, fuzz.bisect, "cases/tanh.json", "old-stack")

# A campaign, and a decision about what it found.
flags = ("--backend", "old-stack", "--cases", "4", "--seed", "1", "--jobs", "1", "--no-steer", "--no-compare")
command("run", *flags, "--ops", "tanh", "--corpus", "corpus", "--results", "results", "--fail-on-new", status=1)
command("triage", wrong.signature, "--status", "confirmed", "--note", "mine", status=0)
rows = [row for row in json_lines(command("triage", "--json", status=0)) if row["signature"] == wrong.signature]
assert [(row["status"], row["note"]) for row in rows] == [("confirmed", "mine")]
assert fuzz.run("old-stack", ops="tanh", cases=4, seed=1, jobs=1, steer=False, compare=False)
