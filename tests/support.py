"""Cases written as short programs, and the command run as a user runs it."""

import ast
import contextlib
import io
import json
import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from fuzz.api.reduction import Reduction
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Step, Tensor
from fuzz.cli.main import main

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests/cases"
EXAMPLE = ROOT / "corpus/case.json"
COMMAND = [sys.executable, "-P", "-m", "fuzz"]

# Markers; selection.py, recorded.py and conftest.py describe them.
only_with_all = pytest.mark.only_with_all
needs_backend = pytest.mark.needs_backend
needs_machine = pytest.mark.needs_machine
real_processes = pytest.mark.real_processes
recorded = pytest.mark.recorded


def tensor(*shape, data=None, dtype="float32", role="input", **rest):
    if data is None:
        data = [(-1) ** index * (0.75 + index / 2) for index in range(math.prod(shape))]
    return Tensor(role=role, dtype=dtype, shape=list(shape), data=data, **rest)


def constant(*shape, **rest):
    return tensor(*shape, role="constant", **rest)


def program(text, outputs=None, **tensors):
    """`program("t = add.Tensor(x, 1); u = neg(t)", x=tensor(2))`. The last step gives the outputs."""

    def value(node):
        if isinstance(node, ast.List):
            return list(map(value, node.elts))
        return f"%{node.id}" if isinstance(node, ast.Name) else ast.literal_eval(node)

    steps = []
    for line in ast.parse(text).body:
        call, name, target = line.value, ast.unparse(line.value.func), line.targets[0]
        out = target.id if isinstance(target, ast.Name) else [element.id for element in target.elts]
        op = f"aten.{name}" if "." in name else f"aten.{name}.default"
        keywords = {keyword.arg: value(keyword.value) for keyword in call.keywords}
        steps.append(Step(out, op, list(map(value, call.args)), keywords))
    return Case(tensors, steps, outputs or steps[-1].outs)


def spec(text):
    return complete(Spec.parse(text))


def fuzz(*arguments, cwd=None, status=None, **variables):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def fuzz_here(*arguments, cwd=".", status=None):
    """As `fuzz`, in this process, which saves the start of another."""
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    words = ["fuzz", *map(str, arguments)]
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        with mock.patch.object(sys, "argv", words), pytest.raises(SystemExit) as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
    done = subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), err.getvalue())
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def needs(what, present):
    """Skips the test without something that CI installs. Under FUZZ_REQUIRE_ALL the test fails instead."""
    return pytest.mark.skipif(not present, reason=f"needs {what}")


def is_ready(backend):
    return resolve(Spec.parse(backend)).status().ready


def slow(*row):
    """A row of a test's parameters that only `--all` runs."""
    return pytest.param(*row, marks=only_with_all)


def source_at(place):
    """The line that the first FILE.py:NUMBER in the text names."""
    file, line = re.search(r"(\S+\.py):(\d+)", place).groups()
    return (ROOT / file).read_text().splitlines()[int(line) - 1]


def status_of(attempt):
    return Reduction([attempt]).status


def assert_fit_for_review(script, causes=1):
    """A fix script is short, passes ruff, and stands alone."""
    text = script.read_text()
    assert text.count("\n") <= 50 + 30 * causes
    assert "import fuzz" not in text.replace("from", "import") and "mock" not in text
    linted = subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "-"], input=text, text=True, capture_output=True
    )
    assert not linted.returncode, linted.stdout
