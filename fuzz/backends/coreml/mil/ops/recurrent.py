"""Recurrent layers over `[sequence, batch, features]`.

As Apple's tests have it, a reversed layer gives its outputs in the order in which it made them.
"""

from collections.abc import Callable

import numpy as np

from ..errors import NotCovered
from ..registry import Array, op
from .activation import relu, sigmoid
from .linear import linear

State = tuple[Array, ...]

# The docs also name hard_sigmoid and scaled_tanh, but not their parameters.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "relu": relu,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
}


def _activation(name: str) -> Callable[[Array], Array]:
    if name.lower() not in ACTIVATIONS:
        raise NotCovered(f"the activation {name}")
    return ACTIVATIONS[name.lower()]


def _scan(
    step: Callable[[Array, State], State], x: Array, state: State, direction: str, output_sequence: Array
) -> State:
    """The layer's output, then its final state. The first element of a state is the hidden one."""
    order = {"forward": 1, "reverse": -1}[direction]
    hidden = []
    for item in x[::order]:
        state = step(item, state)
        hidden.append(state[0])
    return (np.stack(hidden if output_sequence else hidden[-1:]), *state)


@op
def rnn(
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    direction: str,
    output_sequence: Array,
    activation: str,
    bias: Array | None = None,
) -> State:
    def step(item: Array, state: State) -> State:
        return (_activation(activation)(linear(item, weight_ih, bias) + linear(state[0], weight_hh)),)

    return _scan(step, x, (initial_h,), direction, output_sequence)


@op
def gru(
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    direction: str,
    output_sequence: Array,
    recurrent_activation: str,
    activation: str,
    bias: Array | None = None,
    reset_after: Array | bool = False,
    input_bias: Array | None = None,
) -> State:
    """As in Apple's tests: the reset gate acts on the state, or with `reset_after` on its product and `bias`."""
    gate = _activation(recurrent_activation)
    x_bias, h_bias = (input_bias, bias) if reset_after else (bias, None)

    def step(item: Array, state: State) -> State:
        reset_x, new_x, update_x = np.split(linear(item, weight_ih, x_bias), 3, axis=-1)
        reset_h, new_h, update_h = np.split(linear(state[0], weight_hh, h_bias), 3, axis=-1)
        reset, update = gate(reset_x + reset_h), gate(update_x + update_h)
        kept = reset * new_h if reset_after else linear(reset * state[0], np.split(weight_hh, 3)[1])
        new = _activation(activation)(new_x + kept)
        return ((1 - update) * new + update * state[0],)

    return _scan(step, x, (initial_h,), direction, output_sequence)


@op
def lstm(
    x: Array,
    initial_h: Array,
    initial_c: Array,
    direction: str,
    output_sequence: Array,
    recurrent_activation: str,
    cell_activation: str,
    activation: str,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None = None,
    peephole: Array | None = None,
    weight_ih_back: Array | None = None,
    weight_hh_back: Array | None = None,
    bias_back: Array | None = None,
    peephole_back: Array | None = None,
    clip: Array | None = None,
) -> State:
    gate = _activation(recurrent_activation)

    def run(way: str, start: State, from_x: Array, from_h: Array, offset: Array | None, peep: Array | None) -> State:
        peep_in, peep_forget, peep_out = np.split(np.zeros(3, x.dtype) if peep is None else peep, 3)

        def step(item: Array, state: State) -> State:
            hidden, cell = state
            sums = linear(item, from_x, offset) + linear(hidden, from_h)
            into, forget, out, candidate = np.split(sums, 4, axis=-1)
            kept = gate(forget + peep_forget * cell) * cell
            cell = kept + gate(into + peep_in * cell) * _activation(cell_activation)(candidate)
            if clip is not None and max(np.abs(cell).max(), np.abs(candidate).max()) > clip:
                raise NotCovered("a clip that takes effect: the docs do not say on which value")
            return gate(out + peep_out * cell) * _activation(activation)(cell), cell

        return _scan(step, x, start, way, output_sequence)

    if direction != "bidirectional":
        return run(direction, (initial_h, initial_c), weight_ih, weight_hh, bias, peephole)
    if weight_ih_back is None or weight_hh_back is None:
        raise NotCovered("a bidirectional layer without backward weights")
    first, second = zip(np.split(initial_h, 2, axis=-1), np.split(initial_c, 2, axis=-1), strict=True)
    forward = run("forward", first, weight_ih, weight_hh, bias, peephole)
    backward = run("reverse", second, weight_ih_back, weight_hh_back, bias_back, peephole_back)
    backward = (backward[0][::-1], *backward[1:])
    return tuple(np.concatenate(pair, axis=-1) for pair in zip(forward, backward, strict=True))
