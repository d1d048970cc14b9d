"""A worker that dies in eager PyTorch has found nothing in its backend."""

import importlib
import os
import signal
from dataclasses import replace

import pytest
import torch
from support import ROOT, needs_backend, program, spec, tensor

from fuzz.backends.registry import resolve
from fuzz.diagnose.examiner import Examiner

TEST_FOLDERS = [str(ROOT / "tests"), str(ROOT / "tests/backends")]
_libraries = []  # a kernel stays registered for as long as its library lives


def with_crashing_kernel(factory_name, *arguments):
    """A backend's own worker, in which eager's kernel of `erfinv` crashes."""
    module, name = factory_name.split(":")
    observe = getattr(importlib.import_module(module), name)(*arguments)
    _libraries.append(torch.library.Library("aten", "IMPL"))
    _libraries[-1].impl("erfinv", lambda *arguments: os.kill(os.getpid(), signal.SIGSEGV), "CPU")
    return observe


@pytest.mark.parametrize(
    "backend",
    ["control", "coreml", "libtorch", pytest.param("torch-ttnn", marks=needs_backend("torch-ttnn"))],
)
def test_a_death_in_an_eager_kernel_is_unchecked(monkeypatch, backend):
    resolved = resolve(spec(backend))
    own = resolved.launch()
    variables = dict(own.environment)
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *TEST_FOLDERS]))
    command = (*own.command[:2], "test_eager_deaths:with_crashing_kernel", *own.command[2:])
    launch = replace(own, command=command, environment=tuple(variables.items()))
    monkeypatch.setattr(resolved.declared, "launch", lambda spec: launch)
    examiner = Examiner()
    try:
        verdict = examiner.examine(program("t = erfinv(x)", x=tensor(2, data=[0.5, 0.25])), resolved.spec)
    finally:
        examiner.close()
    assert (verdict.outcome, verdict.detail) == ("unchecked", "eager PyTorch ends with SIGSEGV, outside the backend")


def test_a_death_in_the_backend_is_still_a_crash(examiner):
    verdict = examiner.examine(program("t = neg(x)", x=tensor(2)), spec("control:fault=crash,op=neg"))
    assert (verdict.outcome, verdict.detail) == ("crash", "SIGSEGV")
