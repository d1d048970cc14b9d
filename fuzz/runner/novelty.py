"""Picks the least familiar of several drawn cases. Drawing takes milliseconds, and a conversion up to a second."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.operators import named_arguments
from fuzz.eager.run import run_case
from fuzz.findings.trigger import EXPANDED, NAMED, PARAMETER
from fuzz.runner.steering_keys import context_of

Drawn = tuple[Case, Spec]

_FOR_A_KERNEL = 48  # draws from which one program is chosen, where each new one has to be compiled
#: Traits that keep the profile's share. Real models seldom have the first three, and named cases cannot be packed.
_KEPT_RARE = ("empty", "nonfinite", EXPANDED, NAMED, PARAMETER)
_SLOW_STEP = 30  # what one of a profile's slow ops costs, in ordinary steps


class Novelty:
    """For one backend in one runner. It counts what was in the cases that it has picked."""

    def __init__(self) -> None:
        self._seen = Counter[Hashable]()

    def pick(self, draw: Callable[[int, Mapping[str, str]], Drawn], is_steered: bool) -> Drawn:
        """`draw(0, {})`, or one of the first few draws. Its second argument holds options that the draw must have.

        Steered draws share one theme and their options. Otherwise rare ops would displace idioms, and the delegate
        with the most ops would displace the others.
        """
        first = draw(0, {})
        profile = resolve(first[1]).profile()
        if profile.reuse:
            return self._least_compiled([first, *(draw(redraw, {}) for redraw in range(1, _FOR_A_KERNEL))])
        if is_steered and profile.candidates > 1:
            unset = {key: "" for key, option in resolve(first[1]).options().items() if option.grammar}
            others = (draw(redraw, {**unset, **first[1].options}) for redraw in range(1, profile.candidates))
            return self._least_seen([first, *others])
        return first

    def _least_compiled(self, candidates: Sequence[Drawn]) -> Drawn:
        chosen = min(candidates, key=lambda drawn: [self._seen[kernel] for kernel in _kernels(*drawn)])
        self._seen.update(_kernels(*chosen))
        return chosen

    def _least_seen(self, candidates: Sequence[Drawn]) -> Drawn:
        described = [(drawn, {(context_of(drawn[1]), kind) for kind in _kinds(drawn[0])}) for drawn in candidates]
        chosen, kinds = max(described, key=lambda candidate: self._score(*candidate))
        self._seen.update(kinds)
        return chosen

    def _score(self, drawn: Drawn, kinds: Collection[Hashable]) -> float:
        """What is new in it, for what it costs in steps. A program costs about as much as one step more."""
        case, spec = drawn
        slow = resolve(spec).profile().slow
        cost = 1 + sum(_SLOW_STEP if step.name in slow else 1 for step in case.steps)
        return math.fsum(1 / (1 + self._seen[kind]) for kind in kinds) / cost


def _kernels(case: Case, spec: Spec) -> list[Hashable]:
    """The ops with their dtypes and arithmetic, then the ops alone."""
    ops = frozenset(step.name.removesuffix("_") for step in case.steps)
    dtypes = frozenset(tensor.dtype for tensor in case.tensors.values())
    return [(ops, dtypes, resolve(spec).arithmetic(case)), ops]


def _kinds(case: Case) -> Iterator[Hashable]:
    """Each op: by itself, with each of its traits, with its operand's rank, and with the class of each number."""
    eager = run_case(case)
    for node in trigger_of(case, eager, inherited=True).steps:
        step = case.steps[node.place]
        yield from ((node.op, trait) for trait in ("", *node.traits) if trait not in _KEPT_RARE)
        yield from ((node.op, len(eager.types[name].shape)) for name in step.operands[:1] if name in eager.types)
        for name, value in named_arguments(step).items():
            numbers = [
                item for item in (value if isinstance(value, list) else [value]) if isinstance(item, int | float)
            ]
            if numbers:
                yield node.op, name, frozenset(map(_class_of, numbers))


def _class_of(number: float) -> str:
    if number in (0, 1):
        return "one" if number else "zero"
    return "negative" if number < 0 else "positive"
