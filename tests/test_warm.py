"""A fork of a warm parent behaves as a real process does, and the fake backend has the faults that it is asked for."""

import json
import os
import signal
import subprocess
import sys

import pytest
from support import fuzz, json_lines, program, tensor

from fuzz.case.document import to_text

REPORT = """
import json, os, sys
import beside
print(json.dumps([sys.argv, os.getcwd(), os.environ["GIVEN"], input(), beside.NAME, __name__]))
print("to stderr", file=sys.stderr)
sys.exit(3)
"""


def test_a_script_gets_its_arguments_folder_environment_and_streams(tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    (tmp_path / "beside.py").write_text("NAME = 'beside'")
    command, variables = [sys.executable, "report.py", "word"], os.environ | {"GIVEN": "value"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, input="typed\n", capture_output=True, text=True)
    assert json.loads(done.stdout) == [["report.py", "word"], str(tmp_path), "value", "typed", "beside", "__main__"]
    assert (done.returncode, done.stderr) == (3, "to stderr\n")


def test_a_signal_reaches_the_process_and_shows_in_its_status(tmp_path):
    (tmp_path / "wait.py").write_text("import os\nprint(os.getpid(), flush=True)\ninput()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, tmp_path / "wait.py"], **pipes) as process:
        assert int(process.stdout.readline()) == process.pid and process.poll() is None
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_a_module_on_the_path_hides_one_that_the_parent_has_imported(tmp_path):
    (tmp_path / "torch.py").write_text("print('not the real one')")
    (tmp_path / "main.py").write_text("import torch")
    assert subprocess.check_output([sys.executable, tmp_path / "main.py"], text=True) == "not the real one\n"


@pytest.mark.usefixtures("fake_backend")
def test_the_fake_backend_has_the_faults_that_it_is_given(tmp_path):
    expected = {"abs": "agree", "cos": "error", "erf": "unsupported", "exp": "crash", "sin": "unchecked"}
    expected |= {"neg": "agree", "tanh": "value"}
    for op in expected:
        (tmp_path / f"{op}.json").write_text(to_text(program(f"t = {op}(x)", x=tensor(2))))
    backend = "fake:wrong=tanh|abs+neg,raises=cos,lacks=erf,crashes=exp,unchecked=sin"
    results = json_lines(fuzz("replay", tmp_path, "-b", backend, "--json", status=1))
    assert [result["outcome"] for result in results] == [expected[op] for op in sorted(expected)]
