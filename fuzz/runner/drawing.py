"""Case *i* of a campaign, with the options that it runs under."""

import random
from dataclasses import replace

from fuzz.backends.registry import complete, find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.profile import Profile
from fuzz.sources.draw import NothingToGenerate, draw_case, op_names, ops_named


def drawn(given: Spec, seed: int, index: int, ops: tuple[str, ...] = ()) -> tuple[Case, Spec]:
    """`given` has only the options that the user fixed."""
    spec = varied(given, seed, index)
    return draw_case(seed, index, _profile(spec, ops)), spec


def case_for(given: Spec | None, seed: int, index: int, ops: tuple[str, ...]) -> Case:
    return drawn(given, seed, index, ops)[0] if given else draw_case(seed, index, _profile(None, ops))


def generated_ops(wanted: tuple[str, ...]) -> list[str]:
    _profile(None, wanted)
    return op_names()


def varied(given: Spec, seed: int, index: int) -> Spec:
    source = random.Random(f"options {seed}/{index}")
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
