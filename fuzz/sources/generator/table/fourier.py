"""Complex numbers and Fourier transforms. Their weight is 0, so only a theme or `--ops` picks them."""

from typing import Any

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import Arguments, Recipe, call, define, op
from fuzz.sources.generator.values import NOT_NEGATIVE

_NORMS = ("forward", "backward", "ortho")


def _complex(b: Builder, low: int = 0) -> Value:
    if b.pinned is not None or any(value.kind == "complex" for value in b.results):
        return b.operand("c", low)
    return b.tensor(b.shape(max(low, 1), 4), "complex64", 0)


def _along_axis(real: bool) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = b.operand("f", 1) if real else _complex(b, 1)
        return call(x, **b.maybe(0.4, n=b.between(2, 8), dim=b.axis(x.rank), norm=b.pick(_NORMS)))

    return recipe


def _along_axes(real: bool, count: int = 0) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = b.operand("f", max(count, 1)) if real else _complex(b, max(count, 1))
        axes = b.axes(x.rank, count)
        return call(x, **b.maybe(0.4, s=[b.between(2, 6) for _ in axes], dim=axes, norm=b.pick(_NORMS)))

    return recipe


define("fft_fft fft_ifft fft_rfft", _along_axis(real=True), 0)
define("fft_fftn fft_ifftn fft_rfftn", _along_axes(real=True), 0)
define("fft_fft2 fft_ifft2 fft_rfft2", _along_axes(real=True, count=2), 0)
define("fft_irfft", _along_axis(real=False), 0)
define("fft_irfftn", _along_axes(real=False), 0)
define("fft_irfft2", _along_axes(real=False, count=2), 0)
define("fft_fftshift", lambda b: call(x := b.operand("f", 1), **b.maybe(dim=b.axes(x.rank))), 0)
define("real imag view_as_real angle conj", lambda b: call(_complex(b)), 0)
define("complex", lambda b: call(x := b.operand("f"), b.tensor(x.shape if b.chance(0.8) else [1], x.dtype, 0.2)), 0)
define("polar", lambda b: call(b.tensor((x := b.operand("f")).shape, x.dtype, 0.2, NOT_NEGATIVE), x), 0)
define("view_as_complex", lambda b: call(b.pinned or b.tensor([b.size(), 2], b.dtype("f"), 0)), 0)


def _framing(b: Builder, length: int) -> dict[str, Any]:
    short = b.between(2, length) if b.chance(0.3) else length
    options = b.maybe(0.6, hop_length=b.between(1, short)) | b.maybe(0.25, normalized=True, onesided=b.flag())
    if b.chance(0.7):
        made = b.add("hann_window", short) if b.flag() else None
        options["window"] = made or b.literal(b.random.integers(4, 33, short) / 32, "float32")
    return options | ({"win_length": short} if short < length or b.flag() else {})


def _short_time(b: Builder) -> Arguments:
    x = b.operand("f", 1, 2) if b.pinned else b.tensor([*b.shape(0, 1), b.between(8, 16)], b.dtype("f"), 0)
    length = b.one_of(4, 4, 5, 6, 8)
    return call(x, length, **_framing(b, length), return_complex=b.chance(0.85))


define("stft", _short_time, 0)


@op("stft.center", 0)
def _(b: Builder) -> Arguments:
    args, kwargs = _short_time(b)
    return call(*args, **kwargs, **b.maybe(0.4, center=False, pad_mode="constant"))


@op("istft", 0)
def _(b: Builder) -> Arguments:
    z = _complex(b, 2)
    length = b.one_of(2 * z.shape[-2] - 2, z.shape[-2])
    options = b.maybe(0.25, center=False, length=b.between(2, 6), return_complex=True)
    return call(z, length, **{"hop_length": 1} | _framing(b, max(length, 2)), **options)
