"""The record of a generated op: its name, and a recipe that draws its arguments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from fuzz.case.model import full_name
from fuzz.eager.operators import find_operator
from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.spare import spare_argument

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Recipe = Callable[[Builder], Arguments]


@dataclass(frozen=True)
class Op:
    name: str  # such as aten.add.Tensor
    recipe: Recipe
    weight: int  # how often it is picked, relative to 1 for a rare op

    def add_to(self, builder: Builder) -> Value:
        args, kwargs = self.recipe(builder)
        if builder.chance(builder.profile.spare):
            kwargs = spare_argument(builder, self.name, len(args)) | kwargs
        return builder.add(self.name.removeprefix("aten."), *args, **kwargs)


OPS: dict[str, Op] = {}


def call(*args: Any, **kwargs: Any) -> Arguments:
    return args, kwargs


def define(names: str, recipe: Recipe, weight: int = 1) -> None:
    """Registers ops with one recipe. `names` are separated by spaces, and omit `aten.` and `.default`."""
    for short in names.split():
        name = full_name(short)
        if name in OPS:
            raise ValueError(f"{name} has two records")
        OPS[name] = Op(name, recipe, weight)


def op(names: str, weight: int = 1) -> Callable[[Recipe], Recipe]:
    """`define` as a decorator."""

    def decorate(recipe: Recipe) -> Recipe:
        define(names, recipe, weight)
        return recipe

    return decorate


def apply(builder: Builder, short: str, x: Value) -> Value:
    """Adds an op of the table with `x` as its main operand."""
    builder.pinned = x
    return OPS[full_name(short)].add_to(builder)


@functools.cache
def usual_ops() -> list[Op]:
    return [op for op in OPS.values() if op.weight]


@functools.cache
def elementwise(operands: int) -> list[str]:
    """The short names of the out-of-place elementwise ops with this many tensor operands."""
    found = []
    for op in usual_ops():
        operator = find_operator(op.name)
        is_pointwise = torch.Tag.pointwise in getattr(operator.call, "tags", ()) and "_." not in op.name
        if is_pointwise and sum(parameter.type == "Tensor" for parameter in operator.parameters) == operands:
            found.append(op.name.removeprefix("aten."))
    return found


def dtype_argument(builder: Builder, kinds: str = "fib") -> str:
    return f"torch.{builder.dtype(kinds)}"
