"""The option `quantise`, under which a worker has its backend's own quantiser rewrite a case. Standard library only.

The case stays a float program, and is quantised anew in every run. So whatever the reducer makes of it, the backend
gets a program that its quantiser made.
"""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fuzz.backends.grammar import Grammar, Parts
from fuzz.backends.protocol import Option
from fuzz.case.model import full_name
from fuzz.case.profile import Profile

QUANTISE = "quantise"  # the option, and the stage in which the quantiser runs
_INT8, _DYNAMIC, _PER_CHANNEL = "int8", "dynamic", "channel"
#: What quantisers take, with dynamic and with static scales. A case without one would have nothing to quantise.
_DYNAMIC_OPS = frozenset(map(full_name, ("linear", "conv2d")))
_STATIC_OPS = _DYNAMIC_OPS | frozenset(map(full_name, ("conv1d", "conv_transpose2d.input", "add.Tensor", "mul.Tensor")))
_SIZES = (1, 2, 3, 4, 4, 5, 6, 8, 8, 9)  # calibration finds a poor range for a tensor of few elements


@dataclass(frozen=True)
class Scheme:
    is_dynamic: bool  # the activations' scales are chosen as the model runs, and not by calibration
    is_per_channel: bool  # of the weights


def scheme_in(options: Mapping[str, str]) -> Scheme | None:
    words = options.get(QUANTISE, "").split("-")
    return Scheme(_DYNAMIC in words, _PER_CHANNEL in words) if words[0] else None


def quantise_option(share: Callable[[Mapping[str, str]], float]) -> Option:
    """`share` gives the share of generated cases that are quantised, under the other options that were drawn."""

    def draw(source: random.Random, options: Mapping[str, str]) -> Parts:
        if not share(options) or source.random() >= share(options):
            return []
        modifiers: Parts = [[], [_PER_CHANNEL], [_DYNAMIC, _PER_CHANNEL], [_DYNAMIC]]
        return [[_INT8, *source.choices(modifiers, (7, 8, 4, 1))[0]]]

    return Option((), selects_code=True, grammar=Grammar({_INT8: (_PER_CHANNEL, _DYNAMIC)}, draw))


def to_quantise(profile: Profile, scheme: Scheme) -> Profile:
    """The profile narrowed to what people quantise: finite float32 programs with layers, and one static call."""
    return Profile(
        ops=profile.ops,
        dtypes=("float32",),
        sizes=_SIZES,
        max_rank=min(profile.max_rank, 5),
        scalar_inputs=profile.scalar_inputs,
        patterns=0.3,
        max_steps=profile.max_steps,
        focus=_DYNAMIC_OPS if scheme.is_dynamic else _STATIC_OPS,
        spare=profile.spare,
        layouts=profile.layouts,
        input_layouts=profile.input_layouts,
        names=0.85,  # a quantiser may rely on weights being parameters, as they are in `nn`
        modules=0.2,
        between_layers=0.2 if scheme.is_dynamic else 0.65,
        candidates=profile.candidates,
    )
