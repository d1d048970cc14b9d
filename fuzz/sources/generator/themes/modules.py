"""Small networks of `torch.nn`'s own layers, and the images that they take."""

from collections.abc import Callable

from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from fuzz.case.strides import Layout
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.network import Network
from fuzz.sources.generator.record import apply, usual_ops

_WIDTHS = (2, 3, 4, 4, 6, 8, 1)
_ACTIVATIONS = (nn.ReLU, nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.Sigmoid, nn.Tanh)
_WITHOUT_INPLACE = (nn.GELU, nn.Sigmoid, nn.Tanh)
#: Ops that only move or select values. A quantiser has to carry its scales through each of them.
_MOVES = """
    slice.Tensor slice.Tensor narrow select.int permute transpose.int view reshape flatten.using_ints unsqueeze cat pad
""".split()


def channels_last_image(b: Builder) -> Value:
    """An input on which the layout matters, since it has several channels and several positions."""
    is_volume = Layout.CHANNELS_LAST_3D in b.profile.input_layouts and b.chance(0.2)
    spatial = [b.between(2, 3) for _ in range(3)] if is_volume else [b.between(2, 5), b.between(2, 5)]
    return b.tensor([b.between(1, 2), b.between(2, 4), *spatial], b.dtype("f"), 0)


def stack_of_layers(b: Builder) -> None:
    """Blocks of a layer with weights, then perhaps a norm, an activation, a residual connection and a pool."""
    net = Network(b)
    if b.chance(0.1):
        _tied_embedding(net)
        return
    x = _activations(b)
    for _ in range(b.one_of(1, 1, 2, 2, 3)):
        layer = _weighted_layer(b, x)
        y = net.call(layer, x)[0]
        for share, make in ((0.55, _norm), (0.55, _activation)):
            y = _perhaps(net, share, make, y)
        if y.shape == x.shape and b.chance(0.6):
            y = net.call(layer, y)[0] if b.chance(0.3) else b.add("add.Tensor", y, x)
        x = _perhaps(net, 0.3, _resizing, y)


def between_layers(b: Builder) -> None:
    """One or two ops between two layers. A quantiser gives such an op a scale on each side, or one that both share."""
    net, first = Network(b), _activations(b)
    x = net.call(_weighted_layer(b, first), first)[0]
    for _ in range(b.one_of(1, 1, 1, 2)):
        if b.chance(0.5):
            x = apply(b, b.pick(_MOVES), x)
        elif b.chance(0.3):
            x = b.add(b.one_of("add.Tensor", "mul.Tensor"), x, b.partner(x, widen=False))
        else:
            b.pinned = x
            x = b.pick([op for op in usual_ops() if b.profile.ops is None or op.name in b.profile.ops]).add_to(b)
    if x.kind != "float" or not x.rank:
        raise Rejected
    net.call(_weighted_layer(b, x), x)


def _activations(b: Builder) -> Value:
    axes = b.one_of(0, 0, 2, 2, 2, 2, 1, 1, 3)
    spatial = [b.between(2, 6 if axes < 3 else 3) for _ in range(axes)]
    return b.tensor([b.between(1, 2 if axes else 6), b.pick(_WIDTHS), *spatial], b.dtype("f"), 0)


def _perhaps(net: Network, share: float, make: Callable[[Builder, Value], nn.Module], x: Value) -> Value:
    """With the chance `share`, the result of one more layer, if the profile has its ops."""
    with net.b.attempt():
        if net.b.chance(share):
            return net.call(make(net.b, x), x)[0]
    return x


def _of_axes(name: str, x: Value) -> Callable[..., nn.Module]:
    """The class of that name for a batch like `x`, such as `nn.Conv2d`."""
    found: type[nn.Module] = getattr(nn, f"{name}{max(x.rank - 2, 1)}d")
    return found


def _weighted_layer(b: Builder, x: Value) -> nn.Module:
    if not x.tensor.numel():
        raise Rejected
    layer: nn.Module
    if x.rank not in (3, 4, 5) or b.chance(0.2):
        layer = nn.Linear(x.shape[-1], b.pick(_WIDTHS), b.chance(0.7))
    else:
        layer = _convolution(b, x)
    return weight_norm(layer) if b.chance(0.05) else layer


def _convolution(b: Builder, x: Value) -> nn.Module:
    channels, kernel = x.shape[1], b.between(1, min(3, *x.shape[2:]))
    groups = channels if b.chance(0.2) else 1
    width = groups * b.between(1, 2) if groups > 1 else b.one_of(channels, b.pick(_WIDTHS))
    settings = {"stride": b.one_of(1, 1, 2), "padding": b.between(0, kernel // 2), "groups": groups}
    if b.chance(0.15):
        return _of_axes("ConvTranspose", x)(channels, width, kernel, bias=b.chance(0.6), **settings)
    settings |= b.maybe(0.15, padding_mode=b.one_of("reflect", "replicate", "circular"))
    settings |= {"stride": 1, "padding": "same"} if b.chance(0.1) else {}
    return _of_axes("Conv", x)(channels, width, kernel, bias=b.chance(0.6), **settings)


def _norm(b: Builder, x: Value) -> nn.Module:
    channels, affine, style = x.shape[1], b.chance(0.85), b.between(0, 9)
    if style == 9:
        return b.pick((nn.LayerNorm, nn.RMSNorm))(x.shape[-1], elementwise_affine=affine)
    if style == 8:
        return nn.GroupNorm(b.one_of(1, channels), channels, affine=affine)
    is_per_instance = style == 7 and x.rank > 2
    return _of_axes("InstanceNorm" if is_per_instance else "BatchNorm", x)(channels, affine=affine)


def _activation(b: Builder, x: Value) -> nn.Module:
    if b.chance(0.1):
        return nn.PReLU(b.one_of(1, x.shape[1]))
    kind: Callable[..., nn.Module] = b.pick(_ACTIVATIONS)
    return kind(inplace=True) if kind not in _WITHOUT_INPLACE and b.chance(0.3) else kind()


def _resizing(b: Builder, x: Value) -> nn.Module:
    if x.rank < 3:
        return nn.Dropout()
    makers: tuple[Callable[[], nn.Module], ...] = (
        nn.Flatten,
        lambda: _of_axes(b.one_of("MaxPool", "AvgPool"), x)(min(2, *x.shape[2:])),
        lambda: _of_axes("AdaptiveAvgPool", x)(1),
        lambda: _of_axes(b.one_of("ZeroPad", "ReplicationPad"), x)(1),
        lambda: nn.Upsample(scale_factor=2, mode="bilinear" if x.rank == 4 and b.flag() else "nearest"),
    )
    return b.pick(makers)()


def _tied_embedding(net: Network) -> None:
    """The last layer of a language model has the weight of its embedding."""
    b = net.b
    words, width = b.between(2, 6), b.pick(_WIDTHS)
    embedding = nn.Embedding(words, width, **b.maybe(0.3, padding_idx=0))
    x = net.call(embedding, b.literal(b.random.integers(0, words, [b.between(1, 2), 3]), "int64", 0))[0]
    x = _perhaps(net, 0.5, lambda b, x: nn.LayerNorm(width), x)
    b.add("linear", x, net.weight_of(embedding))
