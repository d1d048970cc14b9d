"""Case *i* of a campaign, with the options that it runs under."""

import contextlib
import random
from collections import Counter, defaultdict
from dataclasses import replace

from fuzz.backends.registry import complete, find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.profile import Profile
from fuzz.runner.aim import PLAIN, Choice, Menu
from fuzz.sources.draw import NothingToGenerate, draw_case, op_names, ops_named, themes_of

_OPTION_DRAWS = 64  # enough to meet every theme that only some options have


def drawn(given: Spec, seed: int, index: int, ops: tuple[str, ...] = (), choice: Choice = PLAIN) -> tuple[Case, Spec]:
    """It depends on these alone. `given` has only the options that the user fixed."""
    given = replace(given, options={**choice.options, **given.options})
    for spec in (varied(given, seed, index, draw) for draw in range(_OPTION_DRAWS)):
        profile = _profile(spec, ops)
        if not choice.theme or choice.theme in themes_of(profile):
            break
    if choice.op:
        with contextlib.suppress(NothingToGenerate, BackendError):  # these options may rule the op out
            return draw_case(seed, index, _profile(spec, (choice.op,))), spec
    return draw_case(seed, index, replace(profile, theme=choice.theme)), spec


def menu_for(given: Spec, ops: tuple[str, ...]) -> Menu:
    """Where the user names ops, those decide what is in a case, and only the options are left to choose."""
    themes, names = defaultdict[str, float](float), set[str]()
    for profile, count in Counter(
        _profile(varied(given, 0, it), ()) for it in range(0 if ops else _OPTION_DRAWS)
    ).items():
        for theme, share in themes_of(profile).items():
            themes[theme] += share * count
        names.update(op_names() if profile.ops is None else {op.split(".")[1] for op in profile.ops} & {*op_names()})
    free = {key: it for key, it in find_backend(given.name).options(given).items() if key not in given.options}
    options = {key: dict(zip(it.choices, it.weights, strict=True)) for key, it in free.items() if it.weights}
    return Menu(dict(themes), frozenset(names), options)


def case_for(given: Spec | None, seed: int, index: int, ops: tuple[str, ...]) -> Case:
    return drawn(given, seed, index, ops)[0] if given else draw_case(seed, index, _profile(None, ops))


def generated_ops(wanted: tuple[str, ...]) -> list[str]:
    _profile(None, wanted)
    return op_names()


def varied(given: Spec, seed: int, index: int, draw: int = 0) -> Spec:
    source = random.Random(f"options {seed}/{index}" + f"/{draw}" * bool(draw))
    options = find_backend(given.name).options(given).items()
    picked = {key: source.choices(each.choices, each.weights)[0] for key, each in options if each.weights}
    return complete(given, picked)


def _profile(spec: Spec | None, ops: tuple[str, ...]) -> Profile:
    profile = Profile() if spec is None else find_backend(spec.name).profile(spec)
    try:
        focus = ops_named(ops)
    except NothingToGenerate as error:
        raise CaseError(f"--ops: {error}") from None
    if spec and focus and profile.ops is not None:
        focus &= profile.ops
        if not focus:
            raise BackendError(f"{spec.name} has no lowering for {', '.join(ops)}")
    return replace(profile, focus=focus)
