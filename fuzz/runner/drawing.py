"""Case *i* of a campaign, with the options that it runs under."""

import contextlib
import functools
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fuzz.backends.grammar import joined
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import BackendError, NoLowering, Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.profile import Profile
from fuzz.runner.aim import PLAIN, Choice, Menu
from fuzz.sources.draw import NothingToGenerate, draw_case, op_names, ops_named, themes_of

_OPTION_DRAWS = 1000  # enough to meet every theme that only some options have

Options = tuple[tuple[str, str], ...]


def drawn(given: Spec, seed: int, index: int, ops: tuple[str, ...] = (), choice: Choice = PLAIN) -> tuple[Case, Spec]:
    """The result depends only on these arguments. `given` has only the options that the user fixed."""
    given = replace(given, options={**choice.options, **given.options})
    for options in itertools.islice(_draws(given, seed, index, not (ops or choice.op)), _OPTION_DRAWS):
        spec, profile, themes = _setting(given.name, given.release, options, ops)
        if not choice.theme or choice.theme in themes:
            break
    if choice.op:
        with contextlib.suppress(NothingToGenerate, BackendError):  # these options may rule the op out
            return draw_case(seed, index, _profile(spec, (choice.op,))), spec
    return draw_case(seed, index, replace(profile, theme=choice.theme) if choice.theme else profile), spec


def menu_for(given: Spec, ops: tuple[str, ...]) -> Menu:
    """Where the user names ops, those decide what is in a case, and only the options are left to choose."""
    shares, names = defaultdict[str, float](float), set[str]()
    draws = itertools.islice(_draws(given, 0, 0, True), 0 if ops else _OPTION_DRAWS)
    for profile, count in Counter(_setting(given.name, given.release, draw, ())[1] for draw in draws).items():
        themes = themes_of(profile)
        for theme, share in themes.items():
            shares[theme] += count * share / sum(themes.values())
        names.update(op_names() if profile.ops is None else {op.split(".")[1] for op in profile.ops} & {*op_names()})
    options = {
        key: dict(zip(option.choices, option.weights, strict=True))
        for key, option in resolve(given).options().items()
        if option.weights and key not in given.options
    }
    return Menu(dict(shares), frozenset(names), options)


def case_for(given: Spec | None, seed: int, index: int, ops: tuple[str, ...]) -> Case:
    return drawn(given, seed, index, ops)[0] if given else draw_case(seed, index, _profile(None, ops))


def generated_ops(wanted: tuple[str, ...]) -> list[str]:
    _profile(None, wanted)
    return op_names()


def varied(given: Spec, seed: int, index: int) -> Spec:
    """Options that suit any program."""
    return complete(replace(given, options=dict(next(_draws(given, seed, index, False)))))


def _draws(given: Spec, seed: int, index: int, any_program: bool) -> Iterator[Options]:
    """An option with a grammar needs particular programs, so it is drawn only if the caller accepts `any_program`."""
    source, options = random.Random(f"options {seed}/{index}"), resolve(given).options().items()
    while True:
        chosen = {key: source.choices(option.choices, option.weights)[0] for key, option in options if option.weights}
        chosen |= given.options
        for key, option in options if any_program else ():
            if option.grammar and key not in chosen and (value := joined(option.grammar.draw(source, chosen))):
                chosen[key] = value
        yield tuple(chosen.items())


@functools.lru_cache(maxsize=4096)
def _setting(
    name: str, release: str | None, options: Options, ops: tuple[str, ...]
) -> tuple[Spec, Profile, Mapping[str, float]]:
    spec = complete(Spec(name, release, dict(options)))
    profile = _profile(spec, ops)
    return spec, profile, themes_of(profile)


def _profile(spec: Spec | None, ops: tuple[str, ...]) -> Profile:
    profile = Profile() if spec is None else resolve(spec).profile()
    try:
        focus = ops_named(ops)
    except NothingToGenerate as error:
        raise CaseError(f"--ops: {error}") from None
    if spec and focus and profile.ops is not None:
        focus &= profile.ops
        if not focus:
            raise NoLowering(f"{spec.name} has no lowering for {', '.join(ops)}")
    return replace(profile, focus=focus or profile.focus)
