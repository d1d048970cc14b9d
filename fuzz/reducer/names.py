"""A pass that removes the names of parameters and buffers. They are a user's, so only what the fault needs stays."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.case.model import Case, Tensor
from fuzz.case.names import clash_among
from fuzz.eager.run import Run
from fuzz.reducer.edits import with_tensors

#: The names that torch's own layers give, which say nothing about a user's model.
_TORCHS_OWN = ("weight", "bias", "running_mean", "running_var")


def fewer_names(case: Case, eager: Run) -> Iterator[Case]:
    """Tries no names and no parameters, for all tensors and then for each. Then tries a plainer name for each."""
    marked = {name: tensor for name, tensor in case.tensors.items() if tensor.name or tensor.parameter}
    groups = [marked, *({name: tensor} for name, tensor in marked.items())] if marked else []
    for group in groups:
        yield with_tensors(case, {name: replace(tensor, name=None, parameter=False) for name, tensor in group.items()})
    for group in groups:
        yield with_tensors(case, {name: replace(tensor, name=None) for name, tensor in group.items()})
        yield with_tensors(case, {name: replace(tensor, parameter=False) for name, tensor in group.items()})
    for name, tensor in marked.items():
        others = [other.name for other in marked.values() if other.name and other is not tensor]
        for plainer in _plainer_names(tensor, others):
            yield with_tensors(case, {name: replace(tensor, name=plainer)})


def _plainer_names(tensor: Tensor, others: list[str]) -> Iterator[str]:
    """The name without one of its parts, or with a neutral word in its place. A number stays a number."""
    parts = tensor.name.split(".") if tensor.name else []
    for index, part in enumerate(parts):
        before, after = parts[:index], parts[index + 1 :]
        shorter = ".".join([*before, *after])
        if after and not clash_among([*others, shorter]):
            yield shorter
        if part.isdecimal() or part in _TORCHS_OWN or part.rstrip("0123456789") == "part":
            continue
        neutral = (".".join([*before, f"part{number}", *after]) for number in range(len(others) + 1))
        yield from [name for name in neutral if not clash_among([*others, name])][:1]
