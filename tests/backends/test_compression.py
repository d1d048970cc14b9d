import copy
import functools

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import pytest
import torch
from torch import nn

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.compression import decoded, is_compressed, weigh
from fuzz.backends.coreml.mil.schedule import all_operations

pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.randn(1, 16, 4, 4, generator=torch.Generator().manual_seed(0))


def network():
    """With an outlier, a dead channel and one so faint that its scale is subnormal in fp16."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(), nn.Linear(128, 96)).eval()
    with torch.no_grad():
        net[1].weight.uniform_(0.5, 2)
        net[4].weight.normal_(0, 0.05)
        net[4].weight[0, 0], net[4].weight[1] = 1.0, 0.0
        net[4].weight[2] *= 1e-3
    return net


def convert(net, x=X, target="iOS18", precision="FLOAT16", **options):
    options |= {"minimum_deployment_target": ct.target[target], "compute_precision": ct.precision[precision]}
    traced = torch.jit.trace(copy.deepcopy(net), x)
    return ct.convert(traced, inputs=[ct.TensorType("x", x.shape)], skip_model_load=True, **options)


@functools.cache
def plain_model(target="iOS18", precision="FLOAT16"):
    return convert(network(), target=target, precision=precision)


def step(function, config):
    return lambda **how: (
        lambda model, joint=False: function(model, cto.OptimizationConfig(config(**how)), joint_compression=joint)
    )


quantise = step(cto.linear_quantize_weights, cto.OpLinearQuantizerConfig)
palettise = step(cto.palettize_weights, cto.OpPalettizerConfig)
prune = step(cto.prune_weights, cto.OpMagnitudePrunerConfig)
GROUPS = {"granularity": "per_grouped_channel", "group_size": 8}
UNIFORM = palettise(mode="uniform", nbits=4, **GROUPS)


def programs(*steps, target="iOS18", precision="FLOAT16"):
    model = plain = plain_model(target, precision)
    for index, compress in enumerate(steps):
        model = compress(model, joint=index > 0)
    return mil.load(plain), mil.load(model)


def wrong(weights):
    return [weight for weight in weights if weight.error > weight.allowed]


def with_pass(config, position):
    pipeline = ct.PassPipeline.DEFAULT
    pipeline.insert_pass(len(pipeline.passes) if position == "last" else 0, "compression::palettize_weights")
    pipeline.set_options("compression::palettize_weights", {"config": cto.OptimizationConfig(config)})
    return pipeline


@pytest.mark.parametrize("precision", ["FLOAT16", "FLOAT32"])
@pytest.mark.parametrize(
    ("scheme", "target", "steps"),
    [
        ("quantised", "iOS16", [quantise(mode="linear", dtype="uint8")]),
        ("quantised", "iOS16", [quantise(granularity="per_tensor")]),
        ("quantised", "iOS18", [quantise(mode="linear")]),
        ("quantised", "iOS18", [quantise(dtype="int4", granularity="per_block", block_size=16)]),
        ("palettised", "iOS16", [palettise(mode="uniform", nbits=6)]),
        ("palettised", "iOS18", [palettise(mode="uniform", nbits=1)]),
        ("palettised", "iOS18", [palettise(mode="uniform", nbits=8, enable_per_channel_scale=True, **GROUPS)]),
        ("pruned", "iOS16", [prune(target_sparsity=0.5)]),
        ("pruned", "iOS18", [prune(n_m_ratio=(2, 4))]),
        ("pruned+quantised", "iOS18", [prune(target_sparsity=0.5), quantise(mode="linear")]),
        ("pruned+palettised", "iOS18", [UNIFORM, prune(target_sparsity=0.5)]),
        ("palettised+quantised", "iOS18", [UNIFORM, quantise(granularity="per_tensor")]),
        ("palettised+quantised", "iOS18", [quantise(), palettise(mode="uniform", nbits=3)]),
    ],
)
def test_a_healthy_scheme_stays_within_what_it_allows(scheme, target, steps, precision):
    plain, compressed = programs(*steps, target=target, precision=precision)
    weights = weigh(plain, compressed)
    assert [(weight.scheme, weight.shape) for weight in weights] == [(scheme, (32, 16, 3, 3)), (scheme, (96, 128))]
    assert wrong(weights) == [] and all(np.isfinite(weight.snr) for weight in weights)
    assert is_compressed(compressed) and not is_compressed(plain)
    own, held, before = (
        mil.evaluate(program, {"x": X.numpy()})[0] for program in (compressed, decoded(plain, compressed), plain)
    )
    np.testing.assert_array_equal(own, held)
    assert not np.array_equal(own, before)


def test_k_means_may_leave_an_outlier_far_from_its_entry():
    (weight,) = weigh(*programs(palettise(mode="kmeans", nbits=2, weight_threshold=10_000)))
    assert 0.5 < weight.error <= weight.allowed


def tamper(program, name, change):
    operation = [candidate for candidate in all_operations(program.functions["main"]) if name in candidate.inputs][-1]
    operation.inputs[name].stored = change(operation.inputs[name].val)


@pytest.mark.parametrize(
    ("steps", "name", "change"),
    [
        ([quantise()], "scale", lambda scale: scale * np.float16(1.02)),
        ([quantise()], "data", lambda data: data - (data == 5).astype(np.int8)),
        ([quantise(mode="linear", dtype="uint4")], "offset", lambda offset: np.roll(offset, 1)),
        ([UNIFORM], "lut", lambda lut: lut * np.float16("inf")),
        ([UNIFORM], "lut", lambda lut: lut[::-1]),
        ([UNIFORM], "indices", lambda indices: np.maximum(indices, 1)),
        ([prune(target_sparsity=0.5)], "nonzero_data", lambda data: np.nextafter(data, np.float16(1))),
        ([prune(target_sparsity=0.5), quantise()], "scale", lambda scale: scale * np.float16(1.05)),
    ],
)
def test_a_weight_that_is_further_off_is_the_one_that_exceeds(steps, name, change):
    plain, compressed = programs(*steps)
    tamper(compressed, name, change)
    assert [weight.shape for weight in wrong(weigh(plain, compressed))] == [(96, 128)]


@pytest.mark.parametrize("stretch", [0.2, 4.0])
def test_the_nearest_entry_of_a_table_that_does_not_span_its_values_is_not_enough(stretch):
    def table_for(values):
        table = np.linspace(values.min(), values.max(), 4) * stretch
        return table.astype(values.dtype), np.abs(values.reshape(-1, 1) - table).argmin(1).astype(np.uint8)

    pair = programs(palettise(mode="custom", lut_function=table_for))
    assert len(wrong(weigh(*pair))) == 2
    assert [weight.allowed for weight in weigh(*pair, own_tables=True)] == [None, None]


def test_a_weight_that_compression_declined_but_changed():
    """40 channels do not divide into groups of 16, which the pass finds out after it has scaled the weight."""
    net, x = nn.Sequential(nn.Linear(64, 40), nn.ReLU()).eval(), torch.randn(1, 64)
    how = cto.OpPalettizerConfig(
        mode="uniform", nbits=8, granularity="per_grouped_channel", group_size=16, enable_per_channel_scale=True
    )
    plain, compressed = mil.load(convert(net, x)), mil.load(convert(net, x, pass_pipeline=with_pass(how, "last")))
    (weight,) = weigh(plain, compressed)
    assert (weight.scheme, weight.allowed) == ("uncompressed", 0) and weight.error > 0.5


def test_a_weight_that_was_compressed_before_a_fusion_has_no_match():
    early = with_pass(cto.OpPalettizerConfig(mode="uniform", nbits=8), "first")
    plain, compressed = mil.load(plain_model()), mil.load(convert(network(), pass_pipeline=early))
    convolution, linear = weigh(plain, compressed)
    assert convolution.error is None and linear.error <= linear.allowed
    with pytest.raises(mil.NotCovered, match="no match"):
        decoded(plain, compressed)


def test_weights_match_by_their_position_when_every_name_differs():
    plain, compressed = programs(quantise())
    for number, operation in enumerate(all_operations(compressed.functions["main"])):
        operation.outputs[0].name = f"v{number}"
    assert [weight.error <= weight.allowed for weight in weigh(plain, compressed)] == [True, True]


def test_decompressed_weights_have_a_loss_but_no_rule():
    model = quantise()(plain_model())
    plain, again = mil.load(plain_model()), mil.load(cto.decompress_weights(model))
    assert [(weight.allowed, weight.snr > 30) for weight in weigh(plain, again)] == [(None, True)] * 2
