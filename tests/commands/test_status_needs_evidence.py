"""Status 0 means that what was asked about ran, and was judged."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import COMMAND, fuzz, program, tensor

import fuzz as api
from fuzz.api.bisecting import Release
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Finished, Tally
from fuzz.case.document import to_text
from fuzz.case.model import Finding
from fuzz.findings.exit_status import exit_status
from fuzz.store.changes import Changes
from fuzz.store.results import Results

PLUGIN = '''
from dataclasses import replace

import fuzz


class Working(fuzz.Backend):
    """Runs eager PyTorch. It skips `cos`, cannot check `sin`, and gets `tanh` wrong."""

    name, summary, by_default = "working", "for tests", False

    def status(self, spec):
        return fuzz.Status(self.name != "absent", "1.0", "mock" if self.name == "mocked" else "native")

    def launch(self, spec):
        return fuzz.Launch(fuzz.python_worker("evidence_plugin:worker", self.name), inherits=True, forks=True)

    def profile(self, spec):
        ops = frozenset({"aten.cos.default"} if self.name == "skipping" else {"aten.abs.default"})
        return fuzz.Profile(ops, ("float32",), patterns=0, empty=0)


for name in ("broken", "skipping", "absent", "mocked", "valueless"):
    globals()[name] = type(name, (Working,), {"name": name})


def worker(name):
    def observe(request):
        ops = {step.name for step in request.case.steps}
        if name == "broken":
            return fuzz.Observation(failure=fuzz.Failure("run", "OSError", "no library"))
        if ops & {"cos", "sin"}:
            return fuzz.Observation(limit="no cos") if "cos" in ops else fuzz.Observation(gap="no sin")
        outputs = fuzz.CaseModule(request.case)(*map(fuzz.to_torch, request.case.inputs.values()))
        arrays = [fuzz.from_torch(output + ("tanh" in ops)) for output in outputs]
        if name in ("mocked", "valueless"):
            arrays = [replace(array, data=None, bytes=None) for array in arrays]
        return fuzz.Observation(arrays)

    return observe
'''
FEW = ("--cases", 3, "--seed", 1, "--jobs", 1, "--no-compare", "--no-steer")


@pytest.fixture(autouse=True)
def _in_a_folder_with_plugins(tmp_path, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("plugin")
    (folder / "evidence_plugin.py").write_text(PLUGIN)
    (info := folder / "evidence_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: evidence-plugin\nVersion: 1\n")
    entries = [f"{name} = evidence_plugin:{name}" for name in ("broken", "skipping", "absent", "mocked", "valueless")]
    (info / "entry_points.txt").write_text(
        "\n".join(["[fuzz.backends]", "working = evidence_plugin:Working", *entries])
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.chdir(tmp_path)


def write_case(path, op, backend=None, outcome="error", evidence="native"):
    finding = backend and Finding(backend, "1.0", outcome, f"{backend}-{outcome}-{op}", evidence=evidence)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(to_text(replace(program(f"t = {op}(x)", x=tensor(2)), finding=finding)))


def output_of(code):
    """Runs the code in another process, where the plugins are found."""
    Path("program.py").write_text(code)
    return subprocess.run([sys.executable, "program.py"], capture_output=True, text=True).stdout


def test_a_run_names_each_backend_and_op_without_evidence_and_a_mock_never_agrees(tmp_path):
    backends = [word for name in ("working", "mocked", "broken", "skipping") for word in ("-b", name)]
    said = fuzz("run", *backends, *FEW, "--ops", "abs,cos", status=125).stderr
    assert "broken fails its trivial case" in said and "skipping judged no case" in said
    assert "no judged case had cos" in said and "working" not in said and "mocked" not in said
    results = Results(tmp_path / "results")
    statuses = {row["backend"]: row["status"] for row in results.ops(results.findings()) if row["op"] == "abs"}
    assert statuses == {"working": "agrees", "mocked": "runs", "broken": "never tried", "skipping": "never tried"}


def test_a_campaign_with_a_broken_backend_is_false():
    code = "import fuzz; print(bool(fuzz.run(['working', 'broken'], cases=1, jobs=1, compare=False, steer=False)))"
    assert output_of(code) == "False\n"


def test_a_run_is_not_green_for_a_backend_that_never_began_or_a_bug_that_may_be_new():
    tally = Tally(Spec("a"), api.Status(True))
    tally.outcomes["agree"] = 1
    finished = Finished("", 1, [tally], {}, 0, False, Changes([], [], [], []), expected=(Spec("a"),))
    assert (finished.status(), finished.status(fail_on_new=True)) == (0, 0)
    unstarted = replace(finished, expected=(Spec("a"), Spec("b")))
    assert (unstarted.status(), unstarted.unjudged) == (125, {"b": "b ran no case"})
    undecided = replace(finished, pending=1, undecided=1)
    assert (undecided.status(), undecided.status(fail_on_new=True)) == (0, 125)


@pytest.mark.parametrize(
    ("cases", "flags", "words"),
    [
        ([("abs", "working"), ("abs", "broken")], ["--check"], "broken fails its trivial case"),
        ([("abs", "working"), ("sin", "skipping")], [], "skipping: no case was judged"),
        ([("cos", None), ("cos", None)], ["-b", "working"], "working: no case was judged"),
    ],
)
def test_a_replay_is_not_green_while_a_backend_judged_nothing(tmp_path, cases, flags, words):
    for index, (op, backend) in enumerate(cases):
        write_case(tmp_path / f"cases/{index}.json", op, backend)
    assert words in fuzz("replay", "cases", *flags, "--junit", "junit.xml", status=125).stderr
    assert words in ElementTree.parse(tmp_path / "junit.xml").find(".//error").get("message")


def test_cases_that_cannot_run_here_are_counted_in_the_last_line(tmp_path):
    write_case(tmp_path / "cases/passes.json", "abs", "working")
    write_case(tmp_path / "cases/skipped.json", "cos", "working")
    write_case(tmp_path / "cases/not-installed.json", "abs", "absent")
    write_case(tmp_path / "cases/needs-values.json", "abs", "mocked", "value", "simulator")
    assert "3 not checked" in fuzz("replay", "cases", "--check", status=0).stdout.splitlines()[-1]


def test_a_wrong_value_is_fixed_only_if_values_were_compared_and_agree(tmp_path):
    write_case(tmp_path / "cases/compared.json", "abs", "working", "value")
    write_case(tmp_path / "cases/not-compared.json", "abs", "valueless", "value")
    fuzz("replay", "cases", "--record")
    assert [row["signature"] for row in Results(tmp_path / "results").table("history")] == ["working-value-abs"]


def test_replay_follows_a_linked_subfolder_once(tmp_path):
    write_case(tmp_path / "cases/passes.json", "abs")
    write_case(tmp_path / "elsewhere/fails.json", "tanh")
    (tmp_path / "cases/linked").symlink_to("../elsewhere")
    (tmp_path / "elsewhere/back").symlink_to("../cases")
    assert len(fuzz("replay", "cases", "-b", "working", "--json", status=1).stdout.splitlines()) == 2


def fuzz_within_permissions(*arguments):
    """Root reads and writes everything, unless it gives that right up."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    return subprocess.run([*prefix, *COMMAND, *arguments], capture_output=True, text=True)


def test_replay_refuses_a_subfolder_that_it_cannot_read(tmp_path):
    write_case(tmp_path / "cases/passes.json", "abs")
    write_case(tmp_path / "cases/locked/fails.json", "tanh")
    (tmp_path / "cases/locked").chmod(0)
    (tmp_path / "cases/moved").symlink_to("../nowhere")
    done = fuzz_within_permissions("replay", "cases", "-b", "working")
    (tmp_path / "cases/locked").chmod(0o700)
    assert done.returncode == 2 and "passes.json" in done.stdout
    assert "cases/locked: Permission denied" in done.stderr and "cases/moved: No such file" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ops add", "results/ops.csv: Permission denied"),
        ("replay case.json -b working --junit .", ". is a folder"),
        ("replay case.json -b working --junit case.json", "case.json is not a JUnit report"),
        ("replay case.json -b working --junit read-only/new/junit.xml", "cannot write read-only/new/junit.xml"),
    ],
)
def test_a_path_that_cannot_be_used_gets_one_line_before_any_work(tmp_path, arguments, message):
    write_case(tmp_path / "case.json", "abs")
    before = (tmp_path / "case.json").read_text()
    (tmp_path / "results").mkdir(0 if arguments.startswith("ops") else 0o700)
    (tmp_path / "read-only").mkdir(0o500)
    done = fuzz_within_permissions(*arguments.split())
    (tmp_path / "results").chmod(0o700)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1) and message in done.stderr
    assert (tmp_path / "case.json").read_text() == before


def test_the_ops_of_a_model_are_not_green_beside_a_broken_backend(tmp_path):
    (tmp_path / "model.py").write_text(
        "import torch\ndef build():\n    return torch.nn.ReLU().eval(), (torch.ones(2),)"
    )
    assert "1 works" in fuzz("ops", "model.py:build", "-b", "working", "-b", "broken", status=125).stdout


def test_a_bisection_needs_values_for_a_fix_and_a_verdict_on_the_last_release():
    case = program("t = neg(x)", x=tensor(2))
    bad = api.Result(case, None, "b", "1", "simulator", "value", signature="s", values_checked=True)
    on_mock = api.Result(case, None, "b", "2", "mock", "agree")
    good = api.Result(case, None, "b", "3", "simulator", "agree", values_checked=True)
    assert api.Bisection([Release(result.version, result) for result in (bad, on_mock, good)]).first_fixed == "3"
    old_one_missing = api.Bisection([Release("2", None), Release("3", good)])
    assert (exit_status(old_one_missing.checks()), exit_status(old_one_missing.checks(named="2"))) == (0, 125)
    assert exit_status(api.Bisection([Release("3", good), Release("4", None)]).checks()) == 125


def test_a_projects_own_results_are_neither_read_nor_recorded_into(tmp_path):
    write_case(tmp_path / "case.json", "abs", "working")
    (tmp_path / "results").mkdir()
    (tmp_path / "results/history.csv").write_text("epoch,loss\n1,0.5\n")
    (tmp_path / "results/ops.csv").write_text("op,backend,status,ms\nadd,cuda,ok,3\n")
    fuzz("replay", "case.json", "--check", status=0)
    assert "cuda" not in fuzz("ops", "add", status=0).stdout
    refused = fuzz("replay", "case.json", "--record", status=2)
    assert "--results" in refused.stderr and not refused.stdout


def test_a_backend_that_nobody_named_may_lack_the_ops():
    code = (
        "import fuzz, fuzz.api.running as running\n"
        "running.ready_backends = lambda: [fuzz.Spec('working'), fuzz.Spec('skipping')]\n"
        "print(bool(fuzz.run(ops='abs', cases=3, seed=1, jobs=1, compare=False, steer=False)))"
    )
    assert output_of(code) == "True\n"
