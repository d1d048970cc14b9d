"""One record an op: its name, and a recipe for its arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fuzz.sources.generated.builder import Builder, Value

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Recipe = Callable[[Builder], Arguments]


@dataclass(frozen=True)
class Op:
    name: str  # such as aten.add.Tensor
    recipe: Recipe
    weight: int  # how often it is picked, against 1 for a rare op

    def add_to(self, builder: Builder) -> Value:
        args, kwargs = self.recipe(builder)
        return builder.add(self.name.removeprefix("aten."), *args, **kwargs)


OPS: dict[str, Op] = {}


def call(*args: Any, **kwargs: Any) -> Arguments:
    return args, kwargs


def define(names: str, recipe: Recipe, weight: int = 1) -> None:
    """`names` are separated by spaces, and leave out `aten.` and `.default`."""
    for short in names.split():
        name = f"aten.{short}" if "." in short else f"aten.{short}.default"
        if name in OPS:
            raise ValueError(f"{name} has two records")
        OPS[name] = Op(name, recipe, weight)


def op(names: str, weight: int = 1) -> Callable[[Recipe], Recipe]:
    def decorate(recipe: Recipe) -> Recipe:
        define(names, recipe, weight)
        return recipe

    return decorate


def apply(builder: Builder, short: str, x: Value) -> Value:
    """Adds an op of the table with `x` as its main operand."""
    builder.pinned = x
    return OPS[f"aten.{short}" if "." in short else f"aten.{short}.default"].add_to(builder)


def dtype_argument(builder: Builder, kinds: str = "fib") -> str:
    return f"torch.{builder.dtype(kinds)}"
