"""Complex numbers as models use them: made from real inputs, passed through a few ops, and made real again."""

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import apply

_FROM_REAL = """complex complex fft_fft fft_rfft fft_rfft fft_fftn fft_rfftn fft_fft2 fft_rfft2 fft_ifft stft stft stft
    stft.center polar view_as_complex"""
_INVERSES = "fft_ifft fft_irfft fft_irfft fft_ifftn fft_irfftn fft_ifft2 fft_irfft2 fft_fft istft"
_BETWEEN = """mul.Tensor mul.Tensor add.Tensor add.Tensor sub.Tensor div.Tensor reshape permute transpose.int
    slice.Tensor select.int unsqueeze cat pad sum.dim_IntList neg exp conj fft_fftshift"""


def through_complex_numbers(b: Builder) -> None:
    name = b.pick(_FROM_REAL.split())
    shape = [*b.shape(0, 1), b.between(8, 16)] if name.startswith("stft") else [*b.shape(0, 3), b.between(2, 8)]
    if name == "view_as_complex":
        shape.append(2)
    z = apply(b, name, b.tensor(shape, b.dtype("f"), 0.03))
    for _ in range(b.one_of(0, 0, 1, 1, 2)):
        with b.attempt():
            z = apply(b, b.pick(_BETWEEN.split()), z)
    if b.chance(0.4):
        apply(b, b.pick(_INVERSES.split()), z)


def as_real(b: Builder, z: Value) -> Value:
    return b.add(b.one_of("real", "imag", *["abs", "view_as_real"] * 3, "angle"), z)
