"""`torch.nn`'s recurrent layers and cells, on plain and on packed sequences."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.network import Network


class _Recurrent(nn.Module):
    """Takes the layer's first states as plain arguments."""

    def __init__(self, rnn: nn.Module) -> None:
        super().__init__()
        self.rnn = rnn

    def forward(self, x: Any, *states: torch.Tensor) -> Any:
        return self.rnn(x, states[0] if len(states) == 1 else states or None)


class _Packed(_Recurrent):
    def forward(self, x: torch.Tensor, *given: torch.Tensor) -> Any:
        (lengths, *states), batch_first = given, bool(self.rnn.batch_first)
        packed, last = super().forward(pack_padded_sequence(x, lengths, batch_first), *states)
        return pad_packed_sequence(packed, batch_first)[0], last


def recurrent_layer(b: Builder) -> None:
    """A layer or a cell, with or without a batch and first states, and usually a linear layer after it."""
    net, dtype = Network(b), b.dtype("f")
    batch = [] if b.chance(0.1) else [b.between(1, 3)]
    if b.chance(0.2):
        cell = b.pick((nn.LSTMCell, nn.GRUCell, nn.RNNCell))(b.between(1, 4), b.between(1, 4), b.chance(0.8))
        shapes = [[*batch, cell.hidden_size]] * (2 if isinstance(cell, nn.LSTMCell) else 1)
        x = b.tensor([*batch, cell.input_size], dtype, 0)
        y = net.call(_Recurrent(cell), x, *_first_states(b, shapes, dtype))[0]
    else:
        layer = _layer(b)
        x = _sequence(b, layer, batch, b.between(1, 4), dtype)
        y = net.call(_Recurrent(layer), x, *_first_states(b, _state_shapes(layer, batch), dtype))[0]
    if b.chance(0.6):
        net.call(nn.Linear(y.shape[-1], b.between(1, 4)), y)


def packed_sequence(b: Builder) -> None:
    """Sequences of several lengths, the longest first, are packed, run through a layer and padded again."""
    layer, batch, longest, dtype = _layer(b), [b.between(1, 3)], b.between(1, 4), b.dtype("f")
    x = _sequence(b, layer, batch, longest + b.one_of(0, 0, 0, 1), dtype)
    lengths = sorted([longest, *(b.between(1, longest) for _ in range(batch[0] - 1))], reverse=True)
    states = _first_states(b, _state_shapes(layer, batch), dtype)
    Network(b).call(_Packed(layer), x, b.literal(lengths, "int64", 0.5), *states)
    if b.chance(0.9):  # models seldom return the lengths that padding gives back
        b.results = [value for value in b.results if value.kind == "float"]


def _layer(b: Builder) -> nn.RNNBase:
    kind: Callable[..., nn.RNNBase] = b.pick((nn.LSTM, nn.LSTM, nn.GRU, nn.RNN))
    hidden = b.between(1, 4)
    settings = b.maybe(0.3, num_layers=2, bidirectional=True) | b.maybe(0.2, bias=False) | b.maybe(batch_first=True)
    if kind is nn.RNN:
        settings |= b.maybe(nonlinearity="relu")
    if kind is nn.LSTM and hidden > 1:
        settings |= b.maybe(0.15, proj_size=hidden - 1)
    return kind(b.between(1, 4), hidden, **settings)


def _sequence(b: Builder, layer: nn.RNNBase, batch: list[int], length: int, dtype: str) -> Value:
    leading = [*batch, length] if layer.batch_first else [length, *batch]
    return b.tensor([*leading, layer.input_size], dtype, 0)


def _state_shapes(layer: nn.RNNBase, batch: list[int]) -> list[list[int]]:
    widths = [layer.proj_size or layer.hidden_size, *([layer.hidden_size] if isinstance(layer, nn.LSTM) else [])]
    return [[layer.num_layers * (1 + layer.bidirectional), *batch, width] for width in widths]


def _first_states(b: Builder, shapes: list[list[int]], dtype: str) -> list[Value]:
    """Without them, the layer makes its own zeros."""
    return [b.tensor(shape, dtype, 0.1) for shape in shapes] if b.flag() else []
