"""What the reruns of a program have shown about each element of one result. Both estimators keep this record."""

import torch

from fuzz.oracle.differences import same, size_of


class Deviation:
    """An element's bound comes from its own moves alone. Once a rerun moves it far, it is unstable: its bound stops
    growing, and beyond that bound it can be neither right nor wrong, unless a rerun gave the very same value.
    """

    def __init__(self, centre: torch.Tensor, is_float: bool) -> None:
        self.centre, self.is_float = centre, is_float
        self.bound = torch.zeros_like(centre)
        self.unstable = torch.zeros_like(centre, dtype=torch.bool)
        self.reshaped = False
        self._far_values: list[tuple[torch.Tensor, torch.Tensor]] = []  # flat indices, and one rerun's values there

    def include(self, sample: torch.Tensor | None, margin: float, amplitude: float = 1) -> None:
        """An element may be off by `margin` times its move. `amplitude` is how much the rerun exaggerated rounding."""
        if sample is None or sample.shape != self.centre.shape:
            self.reshaped = True
            self.unstable.fill_(True)
            return
        sample = sample.detach().to(self.centre.dtype)
        moved = (sample - self.centre).abs_()
        if not moved.sum().isfinite():
            moved.nan_to_num_(torch.inf, torch.inf).masked_fill_(same(sample, self.centre), 0)
        # Below 1, half of an element is no longer a large move, and zeros must stay judgeable.
        limit = size_of(self.centre).clamp_(min=1).mul_(amplitude / 2) if self.is_float else 0
        self.unstable |= moved > limit
        if self.unstable.any():
            indices = (self.unstable & (moved > 0)).reshape(-1).nonzero().reshape(-1)
            self._far_values.append((indices, sample.reshape(-1)[indices]))
            moved.masked_fill_(self.unstable, 0)
        self.bound = self.bound.maximum(moved.mul_(margin))

    @property
    def far_reruns(self) -> int:
        """How many reruns `was_seen` has to look through."""
        return len(self._far_values)

    def was_seen(self, actual: torch.Tensor, epsilon: float, since: int = 0) -> torch.Tensor:
        """The unstable elements that hold what some rerun gave, as the other side of a tie or of an edge does.

        `since` is an earlier value of `far_reruns`, and leaves out the reruns until then.
        """
        flat = actual.reshape(-1)
        seen = torch.zeros_like(flat, dtype=torch.bool)
        for indices, values in self._far_values[since:]:
            seen[indices] |= torch.isclose(flat[indices], values, rtol=epsilon * self.is_float, atol=0)
        return seen.reshape(actual.shape)
