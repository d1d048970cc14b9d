"""Compares the names of a converted model's inputs and outputs with the module's own. Standard library only.

The converter assigns names by position, and an app uses them by name. So their order decides which value it gets.
"""

from collections.abc import Sequence

from fuzz.case.model import CaseError


def positions_by_name(wanted: Sequence[str], found: Sequence[str]) -> list[int]:
    """Where each wanted name is in `found`, if the two hold the same names. Otherwise they are matched by position."""
    if sorted(wanted) == sorted(set(found)) and len(wanted) == len(found):
        return [found.index(name) for name in wanted]
    return list(range(len(found)))


def require_own_order(key: str, declared: Sequence[str | None], own: Sequence[str]) -> None:
    """Refuses an `inputs` or `outputs` argument that gives one of the module's own names to another tensor."""
    for index, (name, real) in enumerate(zip(declared, own, strict=False)):
        if name and real and name != real and name in own and real in declared:
            raise CaseError(
                f'"{key}" has "{name}" at index {index}, where the module has "{real}". The converter assigns names '
                f"by position, so an app would get them swapped. The module's order is {', '.join(filter(None, own))}"
            )
