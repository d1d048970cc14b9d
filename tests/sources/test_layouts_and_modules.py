"""Generated cases with strides, with names, and with `torch.nn`'s own layers."""

import functools
from dataclasses import replace

import pytest
import torch
from support import constant, program, spec, tensor
from torch import nn

from fuzz.backends.registry import resolve
from fuzz.case import strides
from fuzz.case.document import format_needed, to_line
from fuzz.case.model import CaseError
from fuzz.case.origin import model_of
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.diagnose.abilities import missing_ability
from fuzz.eager.arrays import to_torch
from fuzz.eager.module import CaseModule
from fuzz.eager.run import run_case
from fuzz.reducer.edits import with_tensors
from fuzz.sources.draw import draw_case
from fuzz.sources.generator.builder import Builder
from fuzz.sources.generator.choices import Choices, Seeded
from fuzz.sources.generator.layouts import with_layouts
from fuzz.sources.generator.names import with_names
from fuzz.sources.generator.network import Network

EVERY_THEME = Profile(modules=0.1, packed_sequences=0.1, channels_last=0.1, between_layers=0.1, max_steps=14)


@functools.cache
def stream(profile, count):
    return [draw_case(1, index, profile) for index in range(count)]


def layout_of(leaf):
    if strides.is_channels_last(leaf.shape, leaf.strides):
        return f"channels-last {len(leaf.shape)}"
    if 0 in leaf.strides:
        return "expanded"
    return "sliced" if strides.span(leaf.shape, leaf.strides) > leaf.size else "transposed"


def layouts_in(cases, role):
    return {layout_of(leaf) for case in cases for leaf in case.tensors.values() if leaf.strides and leaf.role == role}


@pytest.mark.parametrize(
    ("ours", "torchs"),
    [
        (strides.channels_last([2, 3, 4, 5]), torch.empty(2, 3, 4, 5, memory_format=torch.channels_last)),
        (strides.transposed([2, 3, 4], 0, 2), torch.empty(4, 3, 2).transpose(0, 2)),
        (strides.sliced([2, 3, 4], 1), torch.empty(2, 6, 4)[:, ::2]),
        (strides.sliced([2, 3, 4], 1, 1), torch.empty(2, 6, 4)[:, :3]),
        (strides.expanded([2, 3, 4], 1), torch.empty(2, 1, 4).expand(2, 3, 4)),
    ],
)
def test_each_layout_has_the_strides_that_torch_gives_it(ours, torchs):
    assert ours == list(torchs.stride())


def test_inputs_and_constants_get_every_layout_and_each_case_still_runs():
    cases = stream(Profile(layouts=1, flexible=0.1, gradients=0.1), 200)
    every = {"channels-last 4", "channels-last 5", "transposed", "sliced", "expanded"}
    assert layouts_in(cases, "input") == every and layouts_in(cases, "constant") >= every - {"channels-last 5"}
    assert {(case.origin or "").partition(":")[0] for case in cases if case.has_strides} == {"", "windows", "opinfo"}
    for case in (case for case in cases if case.has_strides):
        assert run_case(parse_case(to_line(case))).outputs and not model_of(case)


def test_an_input_gets_only_a_layout_that_the_backend_takes():
    profile = replace(resolve(spec("executorch")).profile(), layouts=1)
    assert layouts_in(stream(profile, 60), "input") == {"channels-last 4"}
    assert layouts_in(stream(profile, 60), "constant") >= {"expanded", "sliced"}


@pytest.mark.parametrize("text", ["t = view(x, [6])", "t = as_strided(x, [2], [1])"])
def test_a_program_that_depends_on_strides_is_not_transposed(text):
    profile = Profile(input_layouts=(strides.Layout.TRANSPOSED,))
    case, other = (program(text, x=tensor(2, 3)) for text in (text, "t = neg(x)"))
    assert with_layouts(Choices(Seeded(0)), case, profile) == case
    assert with_layouts(Choices(Seeded(0)), other, profile).has_strides


@pytest.mark.parametrize("backend", ["control", "coreml", "coreai", "executorch", "libtorch", "burn", "ttnn"])
def test_a_backend_gets_strides_and_names_exactly_if_it_takes_them(backend):
    resolved = resolve(spec(backend))
    profile, marked = resolved.profile(), program("t = neg(a)", a=constant(2, strides=[2], name="weight"))
    is_taken = missing_ability(marked, resolved) is None
    assert {bool(share) for share in (profile.layouts, profile.channels_last, profile.names, profile.modules)} == {
        is_taken
    }


def test_without_a_share_no_case_needs_format_3():
    assert max(map(format_needed, stream(Profile(), 60))) < 3


def test_constants_are_named_by_their_layer_and_their_argument():
    text = "t = linear(x, w, b); u = batch_norm(t, w1, b, mean, var, False, 0.1, 0.1, False)"
    weights = {name: constant(2, data=[1.0, 2.0]) for name in ("b", "w1", "mean", "var")}
    case = program(text, x=tensor(1, 2), w=constant(2, 2), **weights)
    modules = [CaseModule(with_names(Choices(Seeded(seed)), case)) for seed in range(30)]
    found = {(tuple(dict(each.named_parameters())), tuple(dict(each.named_buffers()))) for each in modules}
    assert (("0.weight", "0.bias", "1.weight"), ("1.running_mean", "1.running_var")) in found
    assert any("features.1.running_mean" in buffers for _, buffers in found)


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU(inplace=True)), [1, 2, 3, 3]),
        (nn.LSTM(2, 3, num_layers=2, bidirectional=True, proj_size=2), [3, 1, 2]),
        (nn.GRU(2, 3, bias=False, batch_first=True), [3, 2]),
    ],
)
def test_a_layer_is_the_real_module_with_drawn_weights(module, shape):
    b = Builder(Seeded(0), Profile())
    x = b.tensor(shape, "float32", 0)
    case = b.case([Network(b).call(module, x)[0].name])
    weights = {leaf.name: leaf for leaf in case.tensors.values() if leaf.name}
    own = {name: next(leaf for key, leaf in weights.items() if key.endswith(f".{name}")) for name in _weights(module)}
    assert {name for name, leaf in own.items() if leaf.parameter} == dict(module.named_parameters()).keys()
    module.load_state_dict({name: to_torch(leaf) for name, leaf in own.items()}, strict=False)
    expected = module(x.tensor)
    torch.testing.assert_close(run_case(case).outputs[0], expected[0] if isinstance(expected, tuple) else expected)


def _weights(module):
    return [name for name, values in module.state_dict().items() if values.is_floating_point()]


def test_networks_have_shared_weights_buffers_and_every_recurrent_op():
    layers, recurrent = (stream(replace(EVERY_THEME, theme=theme), 50) for theme in ("nn layers", "nn recurrent"))
    for case in layers + recurrent:
        assert run_case(parse_case(to_line(case))).outputs
    reads = [(case, [name for step in case.steps for name in step.operands]) for case in layers]
    assert any(names.count(name) > 1 and leaf.parameter for case, names in reads for name, leaf in case.tensors.items())
    assert any((leaf.name or "").endswith("running_var") for case in layers for leaf in case.tensors.values())
    assert {step.name for case in recurrent for step in case.steps} > {"lstm", "gru", "rnn_tanh", "zeros"}


def test_a_packed_sequence_is_padded_again_and_its_batch_sizes_are_checked():
    cases = stream(replace(EVERY_THEME, theme="nn packed sequence"), 6)
    assert all({step.name for step in case.steps} > {"_pack_padded_sequence", "_pad_packed_sequence"} for case in cases)
    weights = {"h": tensor(1, 2, 1), "w": constant(1, 1), "sizes": constant(2, dtype="int64", data=[2, 1])}
    case = program("t, u = rnn_tanh.data(x, sizes, h, [w, w], False, 1, 0.0, False, False)", x=tensor(3, 1), **weights)
    assert run_case(case).types["t"].shape == [3, 1]
    module = CaseModule(case)
    assert "resolve_conj" not in str(torch.jit.trace(module, module.example_inputs(), check_trace=False).graph)
    for sizes in ([2, 2], [1, 2], [4, -1]):
        with pytest.raises(CaseError, match="batch sizes"):
            run_case(with_tensors(case, {"sizes": constant(2, dtype="int64", data=sizes)}))
