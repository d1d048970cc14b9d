import itertools
import signal
import subprocess
import sys

from support import COMMAND, fuzz, real_processes

SLOW = """import time, torch
class Model(torch.nn.Module):
    def forward(self, x):
        if torch.compiler.is_exporting():
            time.sleep(10**6)
        return x.lgamma()
def build():
    return Model().eval(), (torch.rand(2, 3),)
"""


def test_check_takes_a_live_module_and_pytest_shows_its_whole_message(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import coremltools as ct, numpy as np, torch, fuzz\n"
        "def test_it():\n"
        "    class Head(torch.nn.Module):\n"
        "        def forward(self, x):\n"
        "            return self.act(x).lgamma()\n"
        "    head = Head().eval()\n"
        "    head.act = lambda x: x + 1\n"
        "    inputs = [ct.TensorType('x', (2, 3), dtype=np.float32)]\n"
        "    assert fuzz.check(head, torch.rand(2, 3), 'coreml:frontend=trace', inputs=inputs)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--import-mode=importlib"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "unsupported in lgamma: NotImplementedError: PyTorch convert function for op 'lgamma'" in said
    assert "at test_mine.py:5 (Head)" in said and "1 failed" in said


@real_processes
def test_a_cause_is_printed_at_once_and_kept_on_ctrl_c(tmp_path):
    (tmp_path / "model.py").write_text(SLOW)
    command = [*COMMAND, "reduce", "model.py:build", "-b", "coreml"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        before = list(itertools.takewhile(lambda line: "UNSUPPORTED in lgamma" not in line, process.stdout))
        process.send_signal(signal.SIGINT)
        after, errors = process.stdout.read(), process.stderr.read()
    assert before[0] == "Do not ship: unsupported in lgamma, on coreml:frontend=trace.\n"
    assert "stopped by Ctrl-C" in after and "1 cause" in after and "Traceback" not in errors
    assert process.returncode == 1 and len(list(tmp_path.glob("reduced/*.json"))) == 1


def test_when_the_time_is_up_nothing_is_said_to_be_well(tmp_path):
    (tmp_path / "model.py").write_text("import time\ndef build():\n    time.sleep(10**6)\n")
    assert "stopped after 1 s" in fuzz("reduce", "model.py:build", "--time", "1s", cwd=tmp_path, status=125).stdout
