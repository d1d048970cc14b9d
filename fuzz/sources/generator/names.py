"""Names the constants of a finished case, as the parameters and buffers of a module would be."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Role, Tensor, references
from fuzz.eager.operators import named_arguments
from fuzz.sources.generator.choices import Choices

#: Where models keep their layers: in attributes, in `nn.Sequential` and `nn.ModuleList`, and in nests of those.
_PATHS = (
    "{kind}{index}",
    "{index}",
    "{index}",
    "features.{index}",
    "0.{index}",
    "layers.{index}.{kind}",
    "model.layer{index}.0",
    "_{kind}_{index}",
    "encoder.{index}.{Kind}",
)
_PARAMETERS, _BUFFERS = ("weight", "bias"), ("running_mean", "running_var")  # ops and layers both call them this

#: Takes the kind of the next layer, such as `conv2d`, and gives its dotted name. No two are alike.
Paths = Callable[[str], str]


def layer_paths(choices: Choices) -> Paths:
    template, indices = choices.pick(_PATHS), itertools.count()
    return lambda kind: template.format(index=next(indices), kind=kind.lower(), Kind=kind[0].upper() + kind[1:])


def with_names(choices: Choices, case: Case) -> Case:
    """Each step that reads constants becomes a layer. A constant that several share is named after the first."""
    paths, named = layer_paths(choices), dict[str, Tensor]()
    for step in case.steps:
        own = {
            name: argument
            for argument, value in named_arguments(step).items()
            for name in references(value)
            if name in case.tensors and case.tensors[name].role == Role.CONSTANT and name not in named
        }
        path = paths(step.name.strip("_")) if own else ""
        for index, (name, argument) in enumerate(own.items()):
            tensor = case.tensors[name]
            attribute = argument if argument in _PARAMETERS + _BUFFERS else f"value{index}"
            is_learnt = argument in _PARAMETERS or (argument not in _BUFFERS and choices.flag())
            is_parameter = is_learnt and kind(tensor.dtype) == "float"
            named[name] = replace(tensor, name=f"{path}.{attribute}", parameter=is_parameter)
    return replace(case, tensors=case.tensors | named)
