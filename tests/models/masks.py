"""Models in which large elements stand beside small ones. Under export, coremltools 9.0 ignores the alpha of `sub`."""

import torch
from conversions import Formula

FUTURE = torch.ones(8, 8).triu(1).bool()


def fault_beside_a_mask():
    def scores(self, x):
        return torch.sub(x.tanh(), x.sin(), alpha=1.1).masked_fill(self.future, -1e4)

    return Formula(scores, future=FUTURE), (torch.linspace(-2, 2, 64).reshape(8, 8),)


def partly_random():
    return Formula(lambda self, x: torch.cat([x * 2, torch.rand(1, 8) / 100])), (torch.rand(7, 8),)
