import json
import runpy
import shutil
from pathlib import Path

import pytest
import torch
from support import EXAMPLE, assert_fit_for_review, fuzz

import fuzz as api
from fuzz.backends.coreml import mil
from fuzz.diagnose.fixes import is_as_written, marked

MODELS = Path(__file__).with_name("models.py")
TRACE = "coreml:frontend=trace"


def evaluated(model, x):
    program = mil.load(model)
    return torch.from_numpy(mil.evaluate(program, {mil.input_names(program)[0]: x.numpy()})[0]).float()


def original(name):
    torch.manual_seed(0)
    return runpy.run_path(str(MODELS))[name]()[0]


@pytest.mark.filterwarnings("ignore")
def test_the_script_keeps_the_users_arguments_and_holds_at_other_sizes(tmp_path):
    folder = tmp_path / "it's mine"
    folder.mkdir()
    shutil.copy(MODELS, folder)
    done = fuzz("reduce", "models.py:dynamic_rows", "--backend", TRACE, "--fix", "fix.py", cwd=folder, status=0)
    assert "Remedy for cumsum: give cumsum no negative argument." in done.stdout
    assert "Remedy for new_ones: compute new_ones from its definition." in done.stdout
    assert "2 causes." in done.stdout
    assert "Wrote fix.py." in done.stdout
    assert sorted(path.name for path in folder.glob("*.py")) == ["fix.py", "models.py"]
    moved = folder.rename(tmp_path / "moved")
    assert "import fuzz" not in (moved / "fix.py").read_text().replace("from", "import")
    model, x = runpy.run_path(str(moved / "fix.py"))["convert"](), torch.randn(8, 4)
    description = model.get_spec().description
    assert (description.input[0].name, description.output[0].name) == ("rows", "sums")
    torch.manual_seed(0)
    module = (models := runpy.run_path(str(MODELS)))["Formula"](models["with_ones"])
    expected = module(x, 2)["result"]
    torch.testing.assert_close(evaluated(model, x), expected, atol=0.05, rtol=0.01)

    pasted = runpy.run_path(str(next((moved / "reduced").glob("*new_ones*.py"))))
    traced = torch.jit.trace(pasted["mend"](module), x[:3], check_trace=False, strict=False)
    assert "aten::new_ones" not in str(traced.inlined_graph)
    torch.testing.assert_close(traced(x)["result"] * 2, expected)
    (bounds,) = description.input[0].type.multiArrayType.shapeRange.sizeRanges[:1]
    assert (bounds.lowerBound, bounds.upperBound) == (2, 9)

    assert "+    return torch.cat([x, torch.ones([x.size(0), 1], dtype=x.dtype)], 1).cumsum(-2)" in done.stdout
    assert (moved / "models.py").read_text() == MODELS.read_text()
    assert_fit_for_review(moved / "fix.py", causes=2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("frontend", ["trace", "export"])
def test_only_the_ops_that_need_fp32_leave_fp16(tmp_path, frontend):
    reduction = api.reduce(
        f"{MODELS}:far_positions_then_layers", f"coreml:frontend={frontend}", fix=tmp_path / "fix.py"
    )
    ((change,),) = [cause.remedy.changes for cause in reduction.causes]
    assert {"rotary:mul", "rotary:cos"} <= set(change.names) <= {"rotary:mul", "rotary:cos", "rotary:cast"}
    assert reduction.causes[0].cost == "2 of 5 ops (40%) and 1% of the weights are outside fp16"
    assert_fit_for_review(reduction.script)
    operations = mil.load(runpy.run_path(str(reduction.script))["convert"]()).functions["main"].operations
    assert [op.outputs[0].dtype.__name__ for op in operations if op.op_type == "linear"] == ["fp16"] * 2


@pytest.mark.filterwarnings("ignore")
def test_a_cause_behind_another_is_fixed_in_turn(tmp_path):
    reduction = api.reduce(f"{MODELS}:overflow_behind_a_missing_op", TRACE, fix=tmp_path / "fix.py")
    assert reduction.script == tmp_path / "fix.py"
    changes = [change for cause in reduction.causes for change in cause.remedy.changes]
    assert [change.kind for change in changes] == ["decomposition", "keep_fp32"]
    assert len(changes[1].names) < 5
    model, x = runpy.run_path(str(reduction.script))["convert"](), torch.randn(2, 4)
    torch.testing.assert_close(
        evaluated(model, x), original("overflow_behind_a_missing_op")(x)["result"], atol=0, rtol=0.01
    )


def test_a_write_into_a_view_is_one_cause_with_a_short_fix(tmp_path):
    reduction = api.reduce(f"{MODELS}:write_into_a_row", TRACE, fix=tmp_path / "fix.py")
    assert [cause.result.culprit for cause in reduction.causes] == ["mul_"]
    assert_fit_for_review(reduction.script)


def test_an_exported_program_is_rewritten_too():
    (attempt,) = api.reduce(f"{MODELS}:exported_program", "coreml:frontend=export").attempts
    assert [change.kind for change in attempt.causes[0].remedy.changes] == ["factors_apart"]
    assert attempt.fix.whole == "right"


def test_an_op_that_only_capture_calls_is_fixed():
    (attempt,) = api.reduce(f"{MODELS}:branching_on_capture", TRACE).attempts
    assert [str(cause.remedy) for cause in attempt.causes] == ["compute new_ones from its definition"]
    assert attempt.fix.whole == "right"


def test_without_a_remedy_nothing_is_written_and_it_says_what_was_tried(tmp_path):
    done = fuzz(
        "reduce", f"{MODELS}:without_a_remedy", "--backend", TRACE, "--fix", "fix.py", "--json", cwd=tmp_path, status=1
    )
    rows = {row["culprit"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert rows["flipud"]["remedy"]["changes"]
    assert not rows["digamma"]["remedy"]["changes"]
    assert [trial["changes"][0]["kind"] for trial in rows["digamma"]["remedy"]["tried"]] == ["target", "frontend"]
    assert {(row["mended"], row["script"]) for row in rows.values()} == {("fails", None)}
    assert "No script was written: no remedy makes the whole model right." in done.stderr
    assert not list(tmp_path.glob("*.py"))


@pytest.mark.parametrize(
    ("target", "file", "message"),
    [
        (f"{MODELS}:dynamic_rows", "mine.py", "it exists, and is not a script as --fix wrote it"),
        (f"{MODELS}:dynamic_rows", "edited.py", "it exists, and is not a script as --fix wrote it"),
        (f"{MODELS}:dynamic_rows", "fix.txt", "name a Python file"),
        (f"{MODELS}:dynamic_rows", "nowhere/fix.py", "is not a folder"),
        (EXAMPLE, "fix.py", "--fix needs a model"),
    ],
)
def test_a_file_that_must_not_be_written_is_refused_before_any_work(tmp_path, target, file, message):
    texts = {"mine.py": "x = 1\n", "edited.py": marked("x = 1\n") + "y = 2\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(api.CaseError, match=message):
        api.reduce(target, TRACE, fix=tmp_path / file)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == texts
    assert is_as_written(marked("x = 1\n"))
