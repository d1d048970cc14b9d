"""Cuts windows from a model's recording."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from fuzz.case.model import Case, Role, Step, Tensor
from fuzz.eager.run import run_case
from fuzz.eager.uninitialised import UNINITIALISED
from fuzz.sources.windows.window import Contents, Window, contents_of

_LENGTHS = (2, 3, 3, 4, 4, 5, 6, 8)
_MOST_RESULTS = 4  # of a step, and of a window
#: Ops that no window may contain. The named ones show up in a recording, but not in a traced or exported model.
_LEFT_OUT = UNINITIALISED | {"lift_fresh", "lift_fresh_copy", "detach_", "alias"}


@dataclass(frozen=True)
class Outline:
    """A recording without its tensors' values."""

    steps: list[Step]
    outputs: list[str]
    tensors: dict[str, Tensor]  # for every value, the leaf that would replace it
    contents: dict[str, Contents]
    same_as: dict[str, str]  # each tensor's first name, since some steps just return their operand


@dataclass(frozen=True)
class Cut:
    """A window at the model's own sizes."""

    window: Window
    shapes: dict[str, list[int]]  # of every value


def outline_of(case: Case) -> Outline:
    eager, constants = run_case(case), case.constants
    weights = {
        name: replace(tensor, role=Role.INPUT)
        for name, tensor in case.tensors.items()
        if _is_weight(eager.values[name])
    }
    fixed = replace(case, tensors=case.tensors | weights).constants
    tensors = {
        name: Tensor(role=Role.CONSTANT if name in constants else Role.INPUT, dtype=array.dtype, shape=array.shape)
        for name, array in eager.types.items()
    }
    contents = {name: contents_of(eager.values[name], name in fixed) for name in tensors}
    first: dict[int, str] = {}
    same_as = {name: first.setdefault(id(eager.values[name]), name) for name in tensors}
    return Outline(case.steps, case.outputs, tensors, contents, same_as)


def _is_weight(values: torch.Tensor) -> bool:
    """Whether these look like learned values, and not a scalar or a mask that the model's code defines."""
    return values.is_floating_point() and values.dim() > 0 and not contents_of(values, True).among


def cuts_of(outline: Outline, rng: random.Random) -> Iterator[Cut]:
    """Grows one window at random around each step."""
    readers, producers = defaultdict[str, set[int]](set), dict[str, int]()
    for index, step in enumerate(outline.steps):
        producers |= dict.fromkeys(step.outs, index)
        for name in step.operands:
            readers[name].add(index)
    usable = {index for index, step in enumerate(outline.steps) if _is_usable(step)}
    for start in sorted(usable):
        indices = {start}
        for _ in range(rng.choice(_LENGTHS) - 1):
            steps = [outline.steps[index] for index in indices]
            after = {reader for step in steps for name in step.outs for reader in sorted(readers[name])[:_MOST_RESULTS]}
            before = {producers[name] for step in steps for name in step.operands if name in producers}
            if near := sorted((after | before) & usable - indices):
                indices.add(rng.choice(near))
        steps = [outline.steps[index] for index in sorted(indices)]
        wanted = [name for step in steps for name in step.outs if readers[name] - indices or name in outline.outputs]
        if cut := _cut(outline, steps, wanted):
            yield cut


def _is_usable(step: Step) -> bool:
    return step.op.startswith("aten.") and step.name not in _LEFT_OUT and 0 < len(step.outs) <= _MOST_RESULTS


def _cut(outline: Outline, steps: list[Step], wanted: list[str]) -> Cut | None:
    """Values that the rest of the model reads become outputs, unless they are constant or just one of the inputs."""
    made = [name for step in steps for name in step.outs]
    leaves = list(dict.fromkeys(name for step in steps for name in step.operands if name not in made))
    given = {outline.same_as[name] for name in leaves}
    computed = {outline.same_as[name]: name for name in wanted if outline.tensors[name].role == Role.INPUT}
    outputs = [name for first, name in computed.items() if first not in given]
    if not 0 < len(outputs) <= _MOST_RESULTS:
        return None
    names = {name: f"{'x' if outline.tensors[name].role == Role.INPUT else 'c'}{n}" for n, name in enumerate(leaves)}
    names |= {name: f"t{number}" for number, name in enumerate(made)}
    case = Case(
        {names[name]: outline.tensors[name] for name in leaves},
        [step.renamed(names) for step in steps],
        [names[name] for name in outputs],
    )
    shapes = {new: outline.tensors[name].shape for name, new in names.items()}
    return Cut(Window(case, {names[name]: outline.contents[name] for name in leaves}), shapes)
