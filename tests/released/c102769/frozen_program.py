"""A program written against commit c102769, which passes on it. Never edit it. It works in the current folder."""

import json
import pathlib
import subprocess
import sys

import fuzz

NAMES = """Arithmetic Array Backend BackendError Bisection Case CaseError CaseModule Cause Convention Difference Failure
Fault Launch Observation Option Profile Program Reduction Request Result Rule Spec Status bisect check_backend
failure_from from_torch python_worker read_case reduce replay to_torch"""


def write(name, ops, **more):
    names = ["x", *(f"t{place}" for place in range(len(ops)))]
    steps = [{"out": names[at + 1], "op": f"aten.{op}.default", "args": [f"%{names[at]}"]} for at, op in enumerate(ops)]
    x = {"role": "input", "dtype": "float32", "shape": [2], "data": [0.5, 2.0], **more}
    document = {"format": 1, "tensors": {"x": x}, "steps": steps, "outputs": names[-1:]}
    pathlib.Path("cases").mkdir(exist_ok=True)
    pathlib.Path("cases", name).write_text(json.dumps(document))
    return f"cases/{name}"


def command(*words):
    done = subprocess.run([sys.executable, "-P", "-m", "fuzz", *words], capture_output=True, text=True)
    return done.returncode, done.stdout


assert all(name in fuzz.__all__ and getattr(fuzz, name) for name in NAMES.split())

for op in ("abs", "cos", "erf", "tanh"):
    write(f"{op}.json", [op])
write("two-sizes.json", ["abs"], dynamic={"0": 3})
results = fuzz.replay("cases", "old-stack", strict=False)
assert [each.outcome for each in results] == ["agree", "error", "unsupported", "value", "agree"], results
wrong = results[3]
assert (wrong.signature, wrong.culprit, wrong.symptom, wrong.name) == (
    "old_stack-value-tanh",
    "tanh",
    "value",
    "old-stack",
)
assert wrong.is_finding and not wrong.ok and results[0].ok and wrong.recorded is None
assert json.loads(json.dumps(wrong.to_json()))["backend"] == "old-stack:compiles=once"
assert results[1].symptom == "error / ValueError / worker.observe / it broke"

case = fuzz.read_case(write("chain.json", ["abs", "tanh", "exp"]))
rebuilt = fuzz.Case(case.tensors, case.steps, case.outputs, None)
reduction = fuzz.reduce(rebuilt, fuzz.Spec("old-stack", None, {}), strict=False, out="reduced")
(cause,) = reduction.causes
assert not reduction and reduction.fails and not reduction.ok and isinstance(cause, fuzz.Cause)
assert (cause.places, cause.workaround, reduction.attempts[0].unexplained) == ([], "", "") and cause.runs > 0
finding = fuzz.read_case(cause.result.case).finding
assert (finding.symptom, finding.trigger, finding.outcome) == ("value", ["tanh"], "value")
assert fuzz.Cause(cause.result, [], "", 0).result is cause.result and not fuzz.Reduction([])
assert fuzz.Bisection([]).first_bad is None

request = fuzz.Request(case, {}, {"x": fuzz.Array(dtype="float32", shape=[2])}, True, None, "")
assert request.diagnose and request.compiled_for is None
assert fuzz.Result(case, None, "old-stack", "1.0", "native", "agree", "", None, None, "", "", False, "", "", "").ok
for call, error in (
    (lambda: fuzz.read_case("none.json"), fuzz.CaseError),
    (lambda: fuzz.bisect(case, "old-stack"), fuzz.BackendError),
):
    try:
        call()
    except error:
        continue
    raise AssertionError(error)

assert command("repro", str(cause.result.case)) == (0, "value in 1 step on 1.0\n")
flags = ("-b", "old-stack", "--cases", "4", "--seed", "1", "--jobs", "1", "--ops", "tanh", "--no-steer", "--no-compare")
assert command("run", *flags, "--corpus", "corpus", "--results", "results", "--fail-on-new")[0] == 1
assert command("triage", "old_stack-value-tanh", "--status", "confirmed", "--note", "mine")[0] == 0
rows = [json.loads(line) for line in command("triage", "--json")[1].splitlines()]
assert [(row["status"], row["note"]) for row in rows if row["signature"] == wrong.signature] == [("confirmed", "mine")]
