"""Other data of the example's kind, for a model whose user gave one example. The same example gives the same data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from fuzz.diagnose.model.input_kinds import Input, Kind
from fuzz.diagnose.model.recorded import Example


@dataclass(frozen=True)
class _Variation:
    label: str
    scale: float = 1
    is_drawn: bool = True  # else it keeps the example's own values, and with them any rule between its elements
    mixes_signs: bool = False


#: The most telling come first, since a large model gets only the first.
_VARIATIONS = (
    _Variation("on other data with random signs", mixes_signs=True),
    _Variation("on the example times 4", 4, is_drawn=False),
    _Variation("on other data a quarter as large", 0.25),
    _Variation("on other data times -4", -4),
    _Variation("on other data"),
)


def other_inputs(inputs: Sequence[Input]) -> Iterator[list[Example]]:
    """For each variation, the examples to try until eager accepts one: with other integers and masks, then without."""
    has_numbers = any(described.kind in (Kind.NUMBERS, Kind.SORTED) for described in inputs)
    for seed, variation in enumerate(_VARIATIONS):
        random = torch.Generator().manual_seed(seed)
        varied = [described.holding(_varied(described, variation, random)) for described in inputs]
        only_numbers = [
            values if described.kind in (Kind.NUMBERS, Kind.SORTED) else described.example
            for described, values in zip(inputs, varied, strict=True)
        ]
        label, found = variation.label if has_numbers else "on other data", list[Example]()
        known = [[described.example for described in inputs]]
        for tensors in (varied, only_numbers):
            if not any(all(map(torch.equal, tensors, other)) for other in known):
                known.append(tensors)
                found.append(Example(tensors, label))
        yield found


def _varied(described: Input, variation: _Variation, random: torch.Generator) -> torch.Tensor:
    values = described.example.detach()
    if described.kind == Kind.SORTED:
        return values * abs(variation.scale)
    if described.kind == Kind.NUMBERS:
        values = drawn(values, random) if variation.is_drawn else values
        if variation.mixes_signs:
            values = values * (torch.randint(2, values.shape, generator=random) * 2 - 1)
        return values * variation.scale
    if described.kind == Kind.INTEGERS and variation.is_drawn:
        return relabelled(values, random)
    if described.kind == Kind.MASK and variation.is_drawn:
        return other_mask(described, random)
    return values


def drawn(example: torch.Tensor, random: torch.Generator) -> torch.Tensor:
    """New numbers from the example's own distribution. One of zeros or ones says only how large they are."""
    if example.is_complex():
        return torch.view_as_complex(drawn(torch.view_as_real(example.resolve_conj()), random))
    ordered = example.flatten().double().sort().values
    shares = torch.rand(example.shape, generator=random, dtype=torch.float64)
    if len(ordered.unique_consecutive()) <= 2:
        return shares * (ordered[ordered.abs().argmax()] or 1)
    positions = shares * (len(ordered) - 1)
    return torch.lerp(ordered[positions.long()], ordered[positions.ceil().long()], positions.frac())


def relabelled(example: torch.Tensor, random: torch.Generator) -> torch.Tensor:
    """Other integers from the example's range. Equal ones stay equal, distinct ones distinct, and sorted ones sorted.

    So they are still valid as indices to scatter to, as offsets, or as lengths.
    """
    flat = example.flatten().long()
    old, positions = flat.unique(return_inverse=True)
    most = int(old[-1])
    least = int(old[0]) if len(old) > 1 else min(most, 1)
    slack = min(most - least + 1 - len(old), 2**62)
    new = least + torch.arange(len(old)) + torch.randint(slack + 1, old.shape, generator=random).sort().values
    if (flat.diff() < 0).any() and (flat.diff() > 0).any():
        new = new[torch.randperm(len(new), generator=random)]
    return new[positions].reshape(example.shape)


def other_mask(described: Input, random: torch.Generator) -> torch.Tensor:
    """A mask whose rows all start alike is taken for an attention mask. It gets more padding, and keeps that start."""
    rows = torch.atleast_1d(described.example.detach()).clone()
    length, first = rows.shape[-1], rows.flatten()[0]
    if (rows[..., 0] != first).any():
        rows = rows[..., torch.randperm(length, generator=random)]
    elif length > 1:
        off, on = described.mask_values
        rows[..., int(torch.randint(max(1, length // 2), length, (), generator=random)) :] = off if first == on else on
    return rows.reshape(described.example.shape)
