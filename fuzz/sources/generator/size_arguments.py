"""The arguments of an op that a model could compute from a size. They are found from the op's schema."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fuzz.eager.operators import find_operator, is_axis

_NUMBERS = re.compile(r"(Optional\[)?(List\[)?(int|SymInt|number)\]*")
#: Integers that select one of several behaviours, and measure nothing.
_SELECTS = re.compile(r".*mode|reduction|normalization|ord|p|dtype|layout|memory_format")


@functools.cache
def size_parameters(op: str) -> frozenset[str]:
    """The names of the parameters that take an int, a scalar or a list of ints, other than axes and modes."""
    return frozenset(
        parameter.name
        for parameter in (find_operator(op).parameters if op.startswith("aten.") else ())
        if _NUMBERS.fullmatch(parameter.type) and not is_axis(parameter.name) and not _SELECTS.fullmatch(parameter.name)
    )


def takes_a_size(op: str) -> bool:
    """Whether one of the `size_parameters` is an int or a list of ints, and not just a scalar to compute with."""
    return any(
        param.name in size_parameters(op) and "number" not in param.type for param in find_operator(op).parameters
    )


def with_sizes(
    op: str, args: Sequence[Any], kwargs: Mapping[str, Any], change: Callable[[int], Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments with `change(number)` in place of each int that they give to one of the `size_parameters`."""
    wanted = size_parameters(op)

    def changed(name: str, value: Any) -> Any:
        if name in wanted and isinstance(value, (list, tuple)):
            return [changed(name, item) for item in value]
        return change(value) if name in wanted and type(value) is int else value

    names = (parameter.name for parameter in find_operator(op).parameters)
    return tuple(map(changed, names, args)), {name: changed(name, value) for name, value in kwargs.items()}
