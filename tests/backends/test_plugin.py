"""Backends that another package registers."""

import os
import subprocess
import sys

import uv
from support import ROOT, fuzz, only_with_all


@only_with_all
def test_the_onnx_example_installs_and_conforms(tmp_path):
    install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", tmp_path / "site"]
    subprocess.run([*install, "--no-deps", ROOT / "examples/onnx"], check=True)
    subprocess.run([*install, "--constraint", ROOT / "constraints.txt", "onnxruntime", "onnxscript"], check=True)
    site = {"PYTHONPATH": str(tmp_path / "site")}
    check = "import fuzz; print(fuzz.check_backend('onnx', cases=3))"  # each export takes a second
    assert subprocess.check_output([sys.executable, "-c", check], env=os.environ | site, text=True) == "[]\n"


def test_the_check_passes_a_backend_that_keeps_to_the_protocol():
    assert "keeps to the protocol" in fuzz("backends", "--check", "control", status=0).stdout


def test_the_check_names_what_a_backend_gets_wrong(tmp_path):
    (tmp_path / "sloppy-1.dist-info").mkdir()
    (tmp_path / "sloppy-1.dist-info/METADATA").write_text("Name: sloppy\nVersion: 1\n")
    (tmp_path / "sloppy-1.dist-info/entry_points.txt").write_text("[fuzz.backends]\nsloppy = sloppy:Sloppy\n")
    (tmp_path / "sloppy.py").write_text(
        "import fuzz\n"
        "class Sloppy(fuzz.Backend):\n"
        "    name = summary = 'sloppy'\n"
        "    rules = [fuzz.Rule('agree', '')]\n"
        "    def status(self, spec): return fuzz.Status(True)\n"
        "    def launch(self, spec): return fuzz.Launch(('false',))\n"
    )
    output = fuzz("backends", "--check", "sloppy", status=1, PYTHONPATH=str(tmp_path)).stdout
    assert "what really ran" in output and "each rule needs a source" in output
