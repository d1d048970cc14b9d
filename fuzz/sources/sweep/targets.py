"""The parts of a backend that each get a whole grid, and the options that are spread over it."""

import functools
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from fuzz.backends.protocol import Ability
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.profile import Profile
from fuzz.sources.sweep.cover import cover


@dataclass(frozen=True)
class Setting:
    """The backend with a value for every option, and what it then takes."""

    spec: Spec
    profile: Profile
    strides: bool
    int_bits: int


@dataclass(frozen=True)
class Target:
    """One choice of the options that select code, such as ExecuTorch's delegate."""

    settings: tuple[Setting, ...]  # every pair of values of the other options; the first has the defaults

    @property
    def spec(self) -> Spec:
        return self.settings[0].spec

    @property
    def profile(self) -> Profile:
        return self.settings[0].profile

    @functools.cached_property
    def dtypes(self) -> tuple[str, ...]:
        """Those that some setting takes."""
        return tuple(dict.fromkeys(dtype for setting in self.settings for dtype in setting.profile.sweep_dtypes))

    def has(self, op: str) -> bool:
        ops = self.profile.focus or self.profile.ops
        return not self.profile.is_narrow and (ops is None or op in ops)


def targets(given: Spec, op: str = "") -> list[Target]:
    """Those that have the op, if one is named. `given` has only the options that the user fixed."""
    found = _targets(given.name, given.release, tuple(given.options.items()))
    return [target for target in found if not op or target.has(op)]


@functools.cache
def _targets(name: str, release: str | None, fixed: tuple[tuple[str, str], ...]) -> list[Target]:
    given = Spec(name, release, dict(fixed))
    selecting, others = dict[str, list[str]](), dict[str, list[str]]()
    for key, option in resolve(given).options().items():
        if key not in given.options and (choices := list(itertools.compress(option.choices, option.weights))):
            (selecting if option.selects_code else others)[key] = choices
    rows = cover(_combinations(others), _pairs)
    return [
        Target(tuple(_setting(complete(given.with_options(choice | row))) for row in rows))
        for choice in _combinations(selecting)
    ]


def _combinations(choices: Mapping[str, list[str]]) -> list[dict[str, str]]:
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def _pairs(row: Mapping[str, str]) -> set[Hashable]:
    return set(itertools.combinations_with_replacement(row.items(), 2))


def _setting(spec: Spec) -> Setting:
    backend = resolve(spec)
    int_bits = backend.arithmetic(backend.trivial_case()).int_bits
    return Setting(spec, backend.profile(), Ability.STRIDES in backend.abilities(), int_bits)
