"""`fuzz reduce` names the file that holds this run's case, and replaces only its own unedited files."""

import pytest
from support import fuzz, program, tensor

import fuzz as api

TRACE = "coreml:frontend=trace,precision=fp32"
MODEL = """
import torch
class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.sub(x, y, alpha={alpha})
def build():
    {also}
    return Model().eval(), (torch.rand(2, 3), torch.rand(2, 3))
"""


def test_an_old_case_and_script_are_replaced_unless_someone_has_changed_them(tmp_path):
    out = tmp_path / "reduced"

    def reduce(alpha):
        (tmp_path / "model.py").write_text(MODEL.format(alpha=alpha, also=""))
        (cause,) = api.reduce(f"{tmp_path}/model.py:build", "coreml:frontend=export,precision=fp32", out=out).causes
        assert api.read_case(cause.result.case).steps[0].kwargs == {"alpha": alpha}
        assert cause.workaround in cause.workaround_file.read_text()
        return [cause.result.case, cause.workaround_file]

    files = reduce(1.05)
    assert reduce(7.25) == files
    edits = [files[0].read_text().replace("7.25", "9.5"), files[1].read_text() + "# mine\n"]
    for file, text in zip(files, edits, strict=True):
        file.write_text(text)
    assert sorted(out.iterdir()) == files
    assert [file.suffixes[-2] for file in reduce(3.5)] == [".2", ".2"]
    assert [file.read_text() for file in files] == edits


def test_a_link_is_kept_and_two_attempts_name_the_file_with_their_case(tmp_path):
    out, mine = tmp_path / "reduced", tmp_path / "mine.txt"
    out.mkdir()
    (out / "control-value-tanh.json").symlink_to(mine)
    backends = [f"control:fault=scale,op=tanh,size={size}" for size in (0.01, 0.1)]
    reduction = api.reduce(program("t = tanh(x)", x=tensor(2)), backends, out=out)
    results = [cause.result for attempt in reduction.attempts for cause in attempt.causes]
    assert [result.case.name for result in results] == ["control-value-tanh.2.json"] * 2
    assert all(api.read_case(result.case) == result.program for result in results)
    assert (out / "control-value-tanh.json").is_symlink() and not mine.exists()


def test_a_file_that_is_saved_while_the_fix_is_made_is_kept(tmp_path):
    save = f"open({str(tmp_path / 'fix.py')!r}, 'w').write('mine = 1')"
    (tmp_path / "model.py").write_text(MODEL.format(alpha=1, also=save))
    (tmp_path / "fix.mlpackage").write_text("mine")
    done = fuzz("reduce", "model.py:build", "-b", TRACE, "--fix", "fix.py", cwd=tmp_path, status=125)
    assert "the checked script is in fix.2.py" in done.stdout
    assert [(tmp_path / name).read_text() for name in ("fix.py", "fix.mlpackage")] == ["mine = 1", "mine"]
    assert "def convert()" in (tmp_path / "fix.2.py").read_text()
    left = {path.name for path in tmp_path.iterdir()} - {"__pycache__"}
    assert left == {"model.py", "fix.py", "fix.2.py", "fix.mlpackage"}


def test_the_fix_never_replaces_a_link(tmp_path):
    (tmp_path / "model.py").write_text(MODEL.format(alpha=1, also=""))
    (tmp_path / "fix.py").symlink_to("elsewhere.py")
    with pytest.raises(api.CaseError, match="it exists"):
        api.reduce(f"{tmp_path}/model.py:build", TRACE, fix=tmp_path / "fix.py")
