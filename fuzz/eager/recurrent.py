"""The checks that `torch.nn` makes for the recurrent operators, which read out of bounds without them."""

from collections.abc import Callable

import torch

#: The number of gates of each op.
RECURRENT = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def check_recurrent(
    input: torch.Tensor,
    hx: torch.Tensor | list[torch.Tensor],
    params: list[torch.Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    *,
    gates: int,
) -> None:
    if input.dim() != 3:
        raise ValueError("the input needs three axes")
    _check_layers(
        input.shape[not batch_first], input.shape[2], hx, params, has_biases, num_layers, bidirectional, gates
    )


def check_packed(
    data: torch.Tensor,
    batch_sizes: torch.Tensor,
    hx: torch.Tensor | list[torch.Tensor],
    params: list[torch.Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    *,
    gates: int,
) -> None:
    """For the overload that takes a packed sequence, in which `batch_sizes` counts the rows of each time step."""
    if data.dim() != 2 or batch_sizes.dim() != 1 or batch_sizes.dtype != torch.int64:
        raise ValueError("the data needs two axes, and the batch sizes must be a vector of int64")
    sizes = batch_sizes.clone().tolist()  # on the operand itself, this would add an op to a trace
    if not sizes or sizes != sorted(sizes, reverse=True) or sizes[-1] < 1 or sum(sizes) != data.shape[0]:
        raise ValueError("the batch sizes must be positive, never grow, and add up to the rows of the data")
    _check_layers(sizes[0], data.shape[1], hx, params, has_biases, num_layers, bidirectional, gates)


def _check_layers(
    batch: int,
    features: int,
    hx: torch.Tensor | list[torch.Tensor],
    params: list[torch.Tensor],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    gates: int,
) -> None:
    states, directions = hx if isinstance(hx, list) else [hx], 1 + bidirectional
    if any(state.dim() != 3 for state in states):
        raise ValueError("the states need three axes")
    if any(state.shape[:2] != (num_layers * directions, batch) for state in states):
        raise ValueError("the states do not fit the layers and the batch")
    output, hidden = states[0].shape[2], states[-1].shape[2]
    wanted: list[tuple[int, ...]] = []
    for cell in range(num_layers * directions):
        width = features if cell < directions else output * directions
        wanted += [(gates * hidden, width), (gates * hidden, output)]
        if has_biases:
            wanted += [(gates * hidden,)] * 2
        if output != hidden:  # an LSTM with a projection
            wanted.append((output, hidden))
    if [tuple(weight.shape) for weight in params] != wanted:
        raise ValueError(f"the weights need the shapes {wanted}")


#: The check of each overload.
CHECKS: dict[str, Callable[..., None]] = {"input": check_recurrent, "data": check_packed}
