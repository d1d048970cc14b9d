"""Says what to trace or export: a user's module itself, or a wrapper if its inputs or outputs need one."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from fuzz.eager.structures import KeyPath, as_tensor, leaves_of, names_for, results_in, with_leaves


def not_traceable(value: Any, is_output: bool) -> Iterator[Any]:
    """A trace that converts takes tensors in tuples, and may return a list of tensors. Yields whatever else is here."""
    if isinstance(value, tuple) and value and (is_output or type(value) is tuple):
        for item in value:
            yield from not_traceable(item, is_output)
    elif is_output and isinstance(value, list) and value:
        yield from (value for item in value if not isinstance(item, torch.Tensor))
    elif not isinstance(value, torch.Tensor):
        yield value


def unfit_type(value: Any, method: str, is_output: bool) -> str:
    """The first thing in `value` that keeps the captured program from having only tensors, as "a dict". Or empty."""
    found = not_traceable(value, is_output) if method == "trace" else tree_leaves(value)
    for item in found:
        if not isinstance(item, torch.Tensor):
            kind = type(item).__name__
            return "None" if item is None else f"{'an' if kind[0] in 'aeiouAEIOU' else 'a'} {kind}"
    return ""


class ModelCall:
    """A model with its example inputs, which can be called with a flat list of tensors in their place."""

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        self.leaves = leaves_of((args, kwargs))
        self.tensors = {path: leaf for path, leaf in self.leaves.items() if isinstance(leaf, torch.Tensor)}
        # These are known once the model has run.
        self.unfit_output: dict[str, str] = {}  # by capture method
        self.output_names: list[str] = []  # empty for an output that has no name of its own
        self.left_out: list[KeyPath] = []  # what it returns that no converted model can, such as text

    @property
    def parameters(self) -> list[str]:
        """The names of the arguments that `forward` takes by position."""
        try:
            declared = inspect.signature(self.model.forward).parameters.values()
        except ValueError:  # TorchScript and built-in functions have no Python signature
            schema = getattr(self.model.forward, "schema", None)
            return [argument.name for argument in schema.arguments[1:]] if schema else []
        return [parameter.name for parameter in declared if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]

    def names_of(self, paths: Sequence[KeyPath]) -> list[str]:
        """Names for these leaves of the inputs."""
        by_position = dict[Any, str](enumerate(self.parameters))
        names = names_for([(by_position.get(key, key), *rest) for _, key, *rest in paths])
        return [name or f"input{index}" for index, name in enumerate(names)]

    @property
    def input_names(self) -> list[str]:
        return self.names_of(list(self.tensors))

    def example_inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in self.tensors.values())

    def arguments(self, tensors: Sequence[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        fresh = tree_map(lambda leaf: leaf, (self.args, self.kwargs))  # the model may change a list or a dict
        args, kwargs = with_leaves(fresh, dict(zip(self.tensors, tensors, strict=True)))
        return args, kwargs

    def flat_outputs(self, outputs: Any, inputs: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        results = results_in(outputs)
        if not self.unfit_output:
            self.unfit_output = {method: unfit_type(outputs, method, True) for method in ("trace", "export")}
            self.left_out = [path for path, leaf in leaves_of(outputs).items() if isinstance(leaf, (str, complex))]
            named = list(map(id, inputs))  # one tensor cannot have two names
            for name, result in zip(names_for(list(results), self.input_names), results.values(), strict=True):
                self.output_names.append("" if id(result) in named else name)
                named += [id(result)] if isinstance(result, torch.Tensor) else []
        return tuple(map(as_tensor, results.values()))

    def unfit_input(self, method: str) -> str:
        names = self.parameters
        for key, expected in zip(self.kwargs, [*names[len(self.args) :], None], strict=False):
            if method == "trace" and key != expected:
                return f"is given {key} by name, and not in its position"
        for argument, value in [*enumerate(self.args), *self.kwargs.items()]:
            if kind := unfit_type(value, method, False):
                return f"takes {kind} in its argument {dict[Any, str](enumerate(names)).get(argument, argument)}"
        return ""


class Flat(torch.nn.Module):
    """The wrapper: it takes and returns flat tuples of tensors. Any other argument keeps its value in the example.

    Children, parameters and buffers keep their names, because converters use those.
    """

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__()
        if isinstance(model, torch.jit.ScriptModule):
            self.add_module("scripted", model)
        else:
            for key in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
                vars(self)[key] = vars(model)[key]
        self.training = getattr(model, "training", False)
        self.call = ModelCall(model, args, kwargs)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args, kwargs = self.call.arguments(inputs)
        return self.call.flat_outputs(self.call.model(*args, **kwargs), inputs)

    def learn_outputs(self) -> None:
        """Runs the model once, unless it has run, so that `call` describes what it returns."""
        if not self.call.unfit_output:
            with self.unchanged(), torch.random.fork_rng(devices=[]):
                self(*self.call.example_inputs())

    def why_needed(self, method: str) -> str:
        """What the module does that "trace" or "export" needs this wrapper for. Empty if it needs none."""
        self.learn_outputs()
        kind = self.call.unfit_output[method]
        return f"returns {kind}" if kind else self.call.unfit_input(method)

    def to_capture(self, method: str, tensors: Sequence[torch.Tensor]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """The module, args and kwargs to give to "trace" or "export"."""
        model = self.call.model
        if self.why_needed(method) or isinstance(model, torch.jit.ScriptModule):
            return self, tuple(tensors), {}
        args, kwargs = self.call.arguments(tensors)
        return (model, (*args, *kwargs.values()), {}) if method == "trace" else (model, args, kwargs)

    def unchanged(self) -> contextlib.AbstractContextManager[None]:
        return buffers_restored(self.call.model)


@contextlib.contextmanager
def buffers_restored(model: Any) -> Iterator[None]:
    """On exit, restores every buffer that was written to or replaced."""
    before = [(name, buffer, buffer._version, buffer.detach().clone()) for name, buffer in model.named_buffers()]
    try:
        yield
    finally:
        now = dict(model.named_buffers())
        for name, buffer, version, values in before:
            if buffer._version != version:
                buffer.detach_().copy_(values)
            if now.get(name) is not buffer:
                owner, _, attribute = name.rpartition(".")
                setattr(model.get_submodule(owner), attribute, buffer)


def call_with(inputs: Any, arguments: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The inputs as (args, kwargs). Named inputs are sorted into the order of the converter's `inputs` argument."""
    if not hasattr(inputs, "keys"):
        return tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,), {}
    order = [*(getattr(declared, "name", None) for declared in arguments.get("inputs") or ()), *inputs.keys()]
    return (), {name: inputs[name] for name in sorted(inputs.keys(), key=order.index)}


def with_wrapper(model: Any, inputs: Any, arguments: Mapping[str, Any]) -> tuple[Flat, tuple[torch.Tensor, ...]]:
    """A fix script copies this for a scripted module, whose `forward` cannot be replaced."""
    flat = Flat(model, *call_with(inputs, arguments))
    return flat, flat.call.example_inputs()


def nested_for(traced: Any, items: Sequence[Any]) -> tuple[Any, ...]:
    """Puts one item for each input tensor into the tuples that a traced module takes."""
    remaining = list(items)

    def nested(kind: Any) -> Any:
        return tuple(map(nested, kind.elements())) if kind.kind() == "TupleType" else remaining.pop(0)

    kinds = [value.type() for value in traced.graph.inputs()][1:]  # the first is the module
    with contextlib.suppress(IndexError):  # too few items, which whoever gets them will say
        return (*map(nested, kinds), *remaining)
    return tuple(items)
