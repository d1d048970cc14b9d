"""TT-NN: the real `ttnn` package, on a mock device, a simulator or a card."""
