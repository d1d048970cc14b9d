"""The strategy for whole cases."""

import functools
from dataclasses import replace

from hypothesis import strategies as st

from fuzz.case.model import Case, CaseError
from fuzz.case.profile import Profile
from fuzz.eager.run import run_case
from fuzz.sources.generated.builder import Builder
from fuzz.sources.generated.dynamic import start_dynamic
from fuzz.sources.generated.patterns import PATTERNS, add_idiom
from fuzz.sources.generated.record import Op, apply
from fuzz.sources.generated.table import OPS
from fuzz.sources.generated.values import NONZERO

_LENGTHS = (1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8)
_TRIES_PER_STEP = 6  # recipes guess, and eager rejects about one guess in eight
_MOST_OUTPUTS = 4
_MOVES_ZERO = ("add.Tensor", "exp", "cos", "sigmoid", "rsub.Scalar", "reciprocal", "log")
_REDUCES = (
    "sum",
    "mean",
    "sum.dim_IntList",
    "mean.dim",
    "amax",
    "amin",
    "max",
    "softmax.int",
    "prod.dim_int",
    "argmax",
)


@functools.cache
def _weighted(names: frozenset[str] | None) -> list[Op]:
    return [op for name, op in sorted(OPS.items()) if names is None or name in names for _ in range(op.weight)]


@functools.cache
def themes_of(profile: Profile) -> dict[str, float]:
    """Each share of the profile is one of what those before it leave."""
    left, shares = 1.0, {}
    for name, share in (("flexible", profile.dynamic), ("", profile.patterns), ("padding", profile.padding)):
        shares[name], left = left * share, left * (1 - share)
    each = shares.pop("") / sum(weight for _, weight in PATTERNS.values())
    shares |= {name: each * weight for name, (_, weight) in PATTERNS.items()} | {"chain": left}
    return {name: share for name, share in shares.items() if share}


@st.composite
def cases(draw: st.DrawFn, profile: Profile) -> Case | None:
    """A case of the profile's theme that eager accepts, or now and then None."""
    b = Builder(draw, profile)
    length = min(b.pick(_LENGTHS), profile.max_steps - b.gradients)
    if profile.theme == "flexible" and not b.gradients:
        with b.attempt():
            start_dynamic(b)
            _weighted_step(b) if b.pinned else None
        _chain(b, min(length, 3))
    elif profile.theme in PATTERNS:
        _chain(b, b.one_of(0, 0, 0, 0, 0, 1))
        add_idiom(b, profile.theme)
        _chain(b, min(len(b.steps) + b.one_of(0, 0, 0, 1, 1, 2), profile.max_steps - b.gradients))
    elif profile.theme == "padding":
        with b.attempt():
            apply(b, b.pick(_REDUCES), apply(b, b.pick(_MOVES_ZERO), b.operand("f", 1)))
    else:
        _chain(b, length)
    return _finish(b)


def _weighted_step(b: Builder) -> None:
    aimed = _weighted(b.profile.focus) if b.profile.focus and b.flag() else None
    b.pick(aimed or _weighted(b.profile.ops)).add_to(b)


def _chain(b: Builder, length: int) -> None:
    for _ in range(_TRIES_PER_STEP * length):
        if len(b.steps) >= length:
            return
        with b.attempt():
            _weighted_step(b)


def _finish(b: Builder) -> Case | None:
    if not b.results or (b.profile.focus and b.profile.focus.isdisjoint(step.op for step in b.steps)):
        return None
    used = {name for step in b.steps for name in step.operands}
    written = {name for step in b.steps if step.writes and b.kept for name in step.outs}  # the base shows the write
    outputs = [each for each in b.results if each.name not in used | written or each.name in b.kept]
    if b.chance(0.12):  # a second consumer
        outputs.insert(0, b.pick(b.results))
    outputs = list({each.name: each for each in outputs}.values())[-_MOST_OUTPUTS:]
    if b.gradients:
        outputs = [each for each in outputs if each.tensor.requires_grad]
        for index, output in enumerate(outputs):
            with b.attempt():  # all-ones would hide a gradient that is transposed
                if output.tensor.numel() > 1 or b.flag():
                    outputs[index] = b.add("mul.Tensor", output, b.tensor(output.shape, output.dtype, 1, NONZERO))
    case = _without_dead_steps(b.case([each.name for each in outputs]))
    return case if case.outputs and _holds(case) else None


def _without_dead_steps(case: Case) -> Case:
    if any(step.writes for step in case.steps):
        return case
    needed, steps = set(case.outputs), []
    for step in reversed(case.steps):
        if not needed.isdisjoint(step.outs):
            steps.append(step)
            needed.update(step.operands)
    return replace(case, tensors={name: it for name, it in case.tensors.items() if name in needed}, steps=steps[::-1])


def _holds(case: Case) -> bool:
    """Whether the runs that the builder has not made work too: the backward pass, and the second size."""
    try:
        if any(tensor.varies() for tensor in case.tensors.values()):
            return all(each.isfinite().all() and each.numel() for run in run_case(case).later for each in run.outputs)
        if case.tracked:
            found = run_case(case).gradients.values()
            return all(each is None or each.isfinite().all() for each in found)
    except CaseError:
        return False
    return True
