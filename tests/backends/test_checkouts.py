"""`executorch@PATH` and `coreai@PATH`. A checkout is made from a few of the wheel's own files."""

import subprocess
import sys

import pytest
from nights import git
from support import fuzz, needs_backend, only_with_all, program, real_processes, tensor

from fuzz.backends.registry import find_backend, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.document import to_text

CASE = program("t = relu(x)", x=tensor(2))
REFUSAL = "\n\ndef _refuse(*arguments, **keywords):\n    raise ValueError('from the checkout')\n"


def committed(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "--no-gpg-sign", "-m", "Start")
    return folder


@pytest.mark.parametrize(("version", "wheel"), [("99.0.0a0", None), ("1.4.1", "1.4.1")])
def test_a_checkout_runs_over_the_nearest_wheel(tmp_path, version, wheel):
    (tmp_path / "version.txt").write_text(f"{version}\n")
    backend = find_backend("executorch")
    assert backend.environment(Spec("executorch", str(tmp_path))) == backend.environment(Spec("executorch", wheel))


def test_a_folder_that_is_neither_is_refused(tmp_path):
    with pytest.raises(BackendError, match=r"nor a checkout with version\.txt, nor an environment"):
        resolve(Spec("executorch", str(tmp_path))).status()


@needs_backend("executorch")
def test_a_change_to_native_code_is_not_judged(tmp_path):
    committed(tmp_path, {"version.txt": "99.0.0", "kernels/portable/cpu/op_relu.cpp": "", "case.json": to_text(CASE)})
    (tmp_path / "kernels/portable/cpu/op_relu.cpp").write_text("// fixed")
    assert "op_relu.cpp" in fuzz("replay", "case.json", "-b", "executorch@.", cwd=tmp_path, status=125).stdout


@only_with_all
@real_processes
@needs_backend("coreai")
def test_the_python_of_a_checkout_is_what_runs(tmp_path):
    wheel = resolve(Spec("coreai")).cached_release().folder / "coreai_torch"
    edited = (wheel / "_aten_to_core.py").read_text() + REFUSAL + '_aten_to_core_resolver["relu.default"] = _refuse\n'
    files = {"coreai_torch/__version__.py": (wheel / "__version__.py").read_text(), "case.json": to_text(CASE)}
    committed(tmp_path, files | {"coreai_torch/_aten_to_core.py": edited})
    said = fuzz("replay", "case.json", "-b", "coreai@.", cwd=tmp_path, status=1).stdout
    assert "from the checkout" in said and "+checkout" in said


@only_with_all
@real_processes
@needs_backend("executorch")
def test_another_environment_is_what_runs(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "built"], check=True)
    (site,) = tmp_path.glob("built/lib/python3*/site-packages")
    for installed in resolve(Spec("executorch")).cached_release().folder.iterdir():
        (site / installed.name).symlink_to(installed)
    (tmp_path / "case.json").write_text(to_text(CASE))
    assert "checkout" in fuzz("replay", "case.json", "-b", "executorch@built", cwd=tmp_path, status=0).stdout
