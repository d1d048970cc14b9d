"""A backend's part of the script that `--fix` writes. Standard library only."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Built:
    """What a script's `build()` returns as `model`, `inputs` and `arguments`."""

    as_given: bool  # whether the model is already captured as the converter needs it
    keys: frozenset[str]  # those of `arguments` that have a value
    call: str  # the arguments for `torch.export.export` that follow the module
    input_names: Sequence[str]
    output_names: Sequence[str]  # empty for an output that has no name of its own
    shapes: Sequence[Sequence[int]]
    dtypes: Sequence[str]
    is_wrapped: bool
    is_nested: bool  # whether some input tensor is inside a container
    unpacks: bool  # whether the wrapper takes `*tensors`
    is_quantised: bool  # whether it calls PT2E's quantised ops
    model: Any  # the user's `Model`


@dataclass(frozen=True)
class FixCode:
    arguments: tuple[str, ...]  # statements that change `arguments`, the dict of the user's converter arguments
    convert: Callable[[Built], Sequence[str]]  # statements that return the converted model
    modules: tuple[str, ...]  # the modules that define the helpers in those statements; the script copies from them
    suffix: str  # of the saved model
    _: KW_ONLY
    method: str  # `TRACE` or `EXPORT`
    keys: Collection[str]  # those of the user's dict that `convert` reads. The others are dropped
    needs_wrapper: Callable[[Any], str]  # why the user's `Model` must take and return flat tensors, or empty
    separates_inputs: bool = False  # whether an example that is given for two inputs is copied
    imports: Mapping[str, str] = field(default_factory=dict)  # the statement for each further name that is used
    #: Statements that save the converted model, in which `{}` is the path.
    save: Callable[[Built], Sequence[str]] = lambda _: ["convert().save({})"]
    functions: str = ""  # the source of any further functions that the script offers
    caveat: str = ""  # what the user's app must do to get the results that were checked, as a sentence


def listed(names: Sequence[str]) -> str:
    """Source for a list of names, which may be the user's."""
    return json.dumps(list(names), ensure_ascii=False)
