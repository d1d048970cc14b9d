"""What the MIL evaluator costs on real models, against their eager forward, under the converter's defaults."""

import logging
import time
from collections.abc import Callable
from typing import Any

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from fuzz.backends.coreml import mil

REPEATS = 3
MOST_FORWARDS = 5


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(normed(before, after, 3, stride), nn.ReLU(), normed(after, after, 3, 1))
        self.skip = normed(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.body(x) + self.skip(x))


def normed(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after))


def resnet18() -> tuple[nn.Module, torch.Tensor]:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head), torch.rand(1, 3, 224, 224)


class Decoder(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.project(x).view(1, x.shape[1], self.heads, -1).transpose(1, 2).chunk(3, -1)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.feed(x)


def transformer() -> tuple[nn.Module, torch.Tensor]:
    width, words = 768, 32_000
    layers = (Decoder(width, 12) for _ in range(12))
    net = nn.Sequential(nn.Embedding(words, width), *layers, nn.LayerNorm(width), nn.Linear(width, words))
    return net, torch.randint(words, (1, 64), dtype=torch.int32)


def cpu_seconds(action: Callable[[], Any]) -> float:
    spent = []
    for _ in range(REPEATS):
        start = time.process_time()
        action()
        spent.append(time.process_time() - start)
    return min(spent)


def measure(build: Callable[[], tuple[nn.Module, torch.Tensor]]) -> float:
    """Prints one model's figures. Returns the cost of an evaluation, in forwards."""
    torch.manual_seed(0)
    net, x = build()
    feed, inputs = {"x": x.numpy()}, [ct.TensorType("x", x.shape, dtype=x.numpy().dtype.type)]
    traced = torch.jit.trace(net.eval(), x, check_trace=False)
    program = mil.load(ct.convert(traced, inputs=inputs, skip_model_load=True))
    forward = cpu_seconds(lambda: net(x))
    plain = cpu_seconds(lambda: mil.evaluate(program, feed)) / forward
    watched = cpu_seconds(lambda: mil.evaluate(program, feed, on_overflow=print)) / forward
    wide = cpu_seconds(lambda: mil.evaluate(program, feed, wide=True)) / forward
    expected = net(x).numpy()
    noise = np.linalg.norm(mil.evaluate(program, feed)[0] - expected) / np.linalg.norm(expected)
    print(
        f"{build.__name__}: {sum(weight.numel() for weight in net.parameters()) / 1e6:.0f}M parameters, forward "
        f"{forward * 1e3:.0f} ms; evaluation {plain:.1f}x, watching for overflow {watched:.1f}x, wide {wide:.1f}x; "
        f"{-20 * np.log10(noise):.0f} dB from eager"
    )
    return plain


def main() -> None:
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    with torch.no_grad():
        costs = [measure(build) for build in (resnet18, transformer)]
    raise SystemExit(max(costs) > MOST_FORWARDS)
