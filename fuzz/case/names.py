"""The names that `torch.nn` gives to parameters and buffers, such as `0.weight`. Standard library only."""

from collections.abc import Mapping, Sequence

from fuzz.case.model import Case


def clash_among(names: Sequence[str]) -> str:
    """A name that no module could have beside the others: a repeated one, or that of a submodule. Else empty."""
    taken = {".".join(parts[:length]) for parts in (name.split(".") for name in names) for length in range(len(parts))}
    for name in names:
        if name in taken:
            return name
        taken.add(name)
    return ""


def module_names(case: Case, defaults: Mapping[str, str]) -> dict[str, str]:
    """The dotted name under which a module holds each tensor in `defaults`: its own, or else its default."""
    taken = {tensor.name.partition(".")[0] for tensor in case.tensors.values() if tensor.name}

    def unused(default: str) -> str:
        return unused(f"{default}_") if default in taken else default

    return {name: case.tensors[name].name or unused(default) for name, default in defaults.items()}
