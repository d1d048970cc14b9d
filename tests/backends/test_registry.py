"""Resolving a backend binds it to its options."""

import pickle
import subprocess
import sys
import threading

import pytest

from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case


def test_the_backend_is_asked_with_a_value_for_every_option():
    backend = resolve(Spec.parse("control:precision=fp16"))
    assert str(backend.spec) == "control:precision=fp16,gradients=no,fault=none,size=0.01"
    assert backend.arithmetic(Case({}, [], [])).precision == "float16"
    assert (backend.launch().timeout, backend.with_options({"fault": "hang"}).launch().timeout) == (30, 2)
    assert backend.with_options({"precision": ""}).spec.options["precision"] == "fp32"


def test_an_unknown_option_is_refused_but_the_known_ones_can_still_be_listed():
    backend = resolve(Spec.parse("control:colour=red"))
    assert "precision" in backend.options()
    with pytest.raises(BackendError, match='control has no option "colour"'):
        backend.status()


def test_a_process_without_torch_unpickles_it_even_if_the_plugin_object_is_not_picklable(monkeypatch):
    backend = resolve(Spec.parse("control:precision=bf16"))
    monkeypatch.setattr(backend.declared, "lock", threading.Lock(), raising=False)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).spec, 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(backend), capture_output=True, check=True)
    assert done.stdout.decode().split() == [str(backend.spec), "False"]
