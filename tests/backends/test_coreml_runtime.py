"""Our side of Apple's runtime. coremltools' own Python runs; only its native proxy is a stand-in."""

import collections
import gc
import os
import platform
import sys
import tempfile
import weakref
from pathlib import Path
from types import SimpleNamespace

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from PIL import Image
from support import needs_machine, program, spec, tensor

from fuzz.backends.coreml import mil, runtime, targets
from fuzz.backends.coreml.outputs import MilCalls, predicted
from fuzz.backends.coreml.runtime import LoadedModel, Refused, Unavailable
from fuzz.eager.arrays import to_torch

pytestmark = pytest.mark.filterwarnings("ignore")

X = {"x": np.ones((1, 3))}


def convert(build, *specs, target=ct.target.iOS17, **options):
    mil_program = mb.program(input_specs=list(specs or [mb.TensorSpec((1, 3))]), opset_version=target)(build)
    return ct.convert(mil_program, minimum_deployment_target=target, skip_model_load=True, **options)


@pytest.fixture(scope="module")
def model():
    return convert(lambda x: (mb.relu(x=x, name="y"), mb.reduce_sum(x=x, name="total")))


def pretend_macos(monkeypatch, version):
    monkeypatch.setattr(targets, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(platform, "mac_ver", lambda: (version, ("", "", ""), "arm64"))


@pytest.fixture
def mac(monkeypatch, tmp_path):
    class Proxy:
        load_error = None
        answer = staticmethod(lambda features, state: {"y": np.ones((1, 3)), "total": np.array([3.0])})
        maximum_supported_specification_version = staticmethod(lambda: 100)

        def __init__(self, *_):
            if self.load_error:
                raise self.load_error
            self.compiled = tempfile.mkdtemp(".mlmodelc")
            Path(os.environ["CFFIXED_USER_HOME"], "Library/Caches/python/bundle").mkdir(parents=True, exist_ok=True)

        def get_compiled_model_path(self):
            return self.compiled

        def newState(self):
            held = {"total": np.zeros(3, np.float32)}
            return SimpleNamespace(held=held, read_state=held.get, write_state=held.__setitem__)

        def predict(self, features, state):
            return self.answer(features, state)

    pretend_macos(monkeypatch, "15.5")
    monkeypatch.setattr(ct.models.model, "_MLModelProxy", Proxy)
    monkeypatch.setattr(ct.models.model, "_is_macos", lambda: True)
    monkeypatch.setattr(ct.models.model, "_macos_version", lambda: (15, 5))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("CFFIXED_USER_HOME", "")
    runtime._private_home.cache_clear()
    return Proxy


def answering(mac, answer):
    mac.answer = staticmethod(answer)


def left_in(folder):
    return [
        path.name for path in folder.rglob("*") if path.suffix in (".mlmodelc", ".mlpackage") or path.name == "bundle"
    ]


@pytest.mark.parametrize(("version", "newest"), [("14.7.1", "iOS17"), ("15.0", "iOS18"), ("26.1", "iOS26")])
def test_only_targets_that_the_os_loads_are_offered(monkeypatch, version, newest):
    pretend_macos(monkeypatch, version)
    assert targets.loadable_targets()[-1] == newest


@needs_machine("a system without the Core ML framework", sys.platform != "darwin")
def test_without_the_framework_nothing_is_known(model, monkeypatch):
    monkeypatch.setenv("CFFIXED_USER_HOME", "")
    assert targets.loadable_targets() == tuple(targets.FIRST_MACOS)
    with pytest.raises(Unavailable, match="framework"):
        LoadedModel(model)


def test_a_model_that_is_newer_than_the_os_is_not_its_fault(model, mac, monkeypatch):
    pretend_macos(monkeypatch, "13.6")
    with pytest.raises(Unavailable, match="older"):
        LoadedModel(model)


def test_outputs_keep_their_order_and_even_a_wrong_shape(model, mac):
    with LoadedModel(model) as session:
        assert [output.shape for output in session.call(X)] == [(1, 3), ()]
        answering(mac, lambda *_: {"total": np.ones(2), "y": np.ones(3)})
        assert [output.shape for output in session.call(X)] == [(3,), (2,)]


def test_fed_arrays_outlive_the_session_and_compiled_models_do_not(model, mac, tmp_path):
    seen = []
    answering(mac, lambda features, _: seen.append(weakref.ref(features["x"])) or {"y": [[0]], "total": [0]})
    with LoadedModel(model) as session:
        session.call({"x": np.ones((1, 3), np.float16)})
        assert len(left_in(tmp_path)) == 3
    del session
    gc.collect()
    assert seen[0]().dtype == np.float32
    assert left_in(tmp_path) == [] and Path(model.package_path).exists()


def test_a_refusal_has_the_description_for_its_message(model, mac):
    def refuse(*_):
        raise RuntimeError('{\n    NSLocalizedDescription = "Can\\U2019t run \\"main\\"; sorry.";\n    Code = 3;\n}')

    answering(mac, refuse)
    with LoadedModel(model) as session, pytest.raises(Refused) as refused:
        session.call(X)
    assert str(refused.value) == 'Can\u2019t run "main"; sorry.'


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (RuntimeError('Error compiling model: "Unable to parse ML Program".'), Refused),
        (RuntimeError('Error compiling model: "Failed to create a working directory appropriate for URL'), Unavailable),
    ],
)
def test_a_model_that_does_not_load(model, mac, tmp_path, error, kind):
    mac.load_error = error
    with pytest.raises(kind, match="Error compiling model"):
        LoadedModel(model)
    assert left_in(tmp_path) == []


@pytest.fixture
def accumulator(mac):
    def build(total, x):
        return mb.coreml_update_state(state=total, value=mb.add(x=mb.read_state(input=total), y=x), name="y")

    def accumulate(features, state):
        state.held["total"] += features["x"]
        return {"y": state.held["total"]}

    specs = mb.StateTensorSpec((3,), dtype=types.fp16), mb.TensorSpec((3,), dtype=types.fp16)
    answering(mac, accumulate)
    return convert(build, *specs, target=ct.target.iOS18)


def test_first_values_are_written_before_the_first_call(accumulator):
    calls = MilCalls([[np.ones(3)]] * 2, {"total": np.array([0.0, 5.0, 7.0])})
    last = list(predicted(accumulator, mil.load(accumulator), calls))[-1]
    assert to_torch(last.outputs[0]).tolist() == to_torch(last.states["total"]).tolist() == [2, 7, 9]


def test_calls_share_one_state(accumulator):
    with LoadedModel(accumulator) as session:
        first, after_first = session.call({"x": np.ones(3)}), session.states()
        session.call({"x": np.ones(3)})
        assert (first[0][0], after_first["total"][0], session.states()["total"][0]) == (1, 1, 2)


@pytest.mark.parametrize(("layout", "pixel"), [("RGB", (0, 6, 12)), ("BGR", (12, 6, 0)), ("GRAYSCALE", 0)])
def test_images_go_in_and_come_out_in_the_models_order_of_channels(mac, layout, pixel):
    shape, colours = (1, 1 if layout == "GRAYSCALE" else 3, 2, 3), ct.colorlayout[layout]
    images = {
        "inputs": [ct.ImageType("x", shape, color_layout=colours)],
        "outputs": [ct.ImageType("y", color_layout=colours)],
    }
    model = ct.convert(torch.jit.trace(torch.nn.ReLU().eval(), torch.rand(shape)), skip_model_load=True, **images)

    def echo(features, _):
        assert isinstance(features["x"], Image.Image) and features["x"].getpixel((0, 0)) == pixel
        return {"y": features["x"].convert("L" if layout == "GRAYSCALE" else "RGBA")}

    answering(mac, echo)
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    with LoadedModel(model) as session:
        assert session.call({"x": x})[0].tolist() == x.tolist()
        with pytest.raises(Unavailable, match="whole numbers"):
            session.call({"x": x + 0.5})


def test_a_classifier_gives_its_probabilities_in_order(mac):
    model = convert(lambda x: mb.softmax(x=x), classifier_config=ct.ClassifierConfig(["c", "a", "b"]))
    answering(mac, lambda *_: {"classLabel": "b", "classLabel_probs": {"a": 0.25, "b": 0.625, "c": 0.125}})
    with LoadedModel(model) as session:
        assert [output.tolist() for output in session.call(X)] == [[[0.125, 0.25, 0.625]]]


@pytest.mark.parametrize(
    ("answer", "outcome", "message"),
    [
        (np.array([1.0, 0.0]), "agree", ""),
        (np.array([[1.0, 0.0]]), "shape", "is f32[1,2]"),
        (RuntimeError('{\n    NSLocalizedDescription = "It broke.";\n}'), "error", "It broke."),
        (RuntimeError("Failed to create a working directory"), "unchecked", "no room"),
    ],
)
def test_on_a_mac_the_runtimes_answer_is_what_is_judged(mac, monkeypatch, answer, outcome, message):
    from fuzz.backends.coreml import conversion, worker
    from fuzz.backends.messages import Request
    from fuzz.backends.registry import resolve
    from fuzz.eager.run import run_case
    from fuzz.oracle.judge import judge_call

    def predict(features, state):
        if isinstance(answer, Exception):
            raise answer
        return collections.defaultdict(lambda: answer)

    answering(mac, predict)
    monkeypatch.setattr(conversion, "ON_MAC", True)
    case, chosen = program("t = relu(x)", x=tensor(2, data=[1.0, -1.0])), spec("coreml")
    seen = worker.Converter("trace")(Request(case, dict(chosen.options), {}))
    verdict = judge_call(case, run_case(case), seen, resolve(chosen))
    assert verdict.outcome == outcome and message in verdict.detail
