"""The checks that `torch.nn` makes for the recurrent operators, which read out of bounds without them."""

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
    states, directions = hx if isinstance(hx, list) else [hx], 1 + bidirectional
    if any(state.dim() != 3 for state in [input, *states]):
        raise ValueError("the input and the states need three axes")
    if any(state.shape[:2] != (num_layers * directions, input.shape[not batch_first]) for state in states):
        raise ValueError("the states do not fit the layers and the batch")
    output, hidden = states[0].shape[2], states[-1].shape[2]
    wanted: list[tuple[int, ...]] = []
    for cell in range(num_layers * directions):
        width = input.shape[2] if cell < directions else output * directions
        wanted += [(gates * hidden, width), (gates * hidden, output)]
        if has_biases:
            wanted += [(gates * hidden,)] * 2
        if output != hidden:  # an LSTM with a projection
            wanted.append((output, hidden))
    if [tuple(weight.shape) for weight in params] != wanted:
        raise ValueError(f"the weights need the shapes {wanted}")
