"""A case as the ttnn calls that a user would write. They are data: the worker makes them, a reproducer prints them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fuzz.backends.lowering import Operand, require

#: The ttnn dtype in which a tensor of each torch dtype is stored. ttnn's own rules, from `ttnn/operations/core.py`.
_STORED = {"bool": "uint8", "uint8": "uint8", "float16": "bfloat16", "bfloat16": "bfloat16", "float32": "float32"}


@dataclass(frozen=True)
class Call:
    function: str  # a name in `ttnn`, or "[]" for indexing
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Constant:
    """`ttnn.<name>`, or the open device for "device"."""

    name: str


class Calls:
    """`tt.add(x, y)` gives the `Call` for `ttnn.add(x, y)`."""

    def __init__(self, options: Mapping[str, str], result: Operand | None = None) -> None:
        self.options = options
        self._result = result

    def __getattr__(self, function: str) -> Callable[..., Call]:
        return lambda *args, **kwargs: Call(function, args, kwargs)

    @property
    def result(self) -> Operand:
        """What eager gives for the step: for factories and for promoting operands, never for repairs."""
        require(self._result, "an op with no tensor result")
        assert self._result is not None
        return self._result

    def dtype(self, dtype: str) -> Constant:
        return Constant(stored_as(dtype.removeprefix("torch."), self.options))

    def placed(self, dtype: str) -> dict[str, Constant]:
        """The arguments that put a new tensor on the device."""
        return {
            "dtype": self.dtype(dtype),
            "layout": Constant(f"{self.options['layout'].upper()}_LAYOUT"),
            "device": Constant("device"),
            "memory_config": Constant("DRAM_MEMORY_CONFIG" if self.options["memory"] == "dram" else "L1_MEMORY_CONFIG"),
        }

    def promoted(self, *operands: Any) -> list[Any]:
        """torch promotes mixed operands by itself. In ttnn the user does, before the call."""
        tensors = [each for each in operands if isinstance(each, Operand)]
        if not tensors:
            return list(operands)
        widest = max(tensors, key=lambda each: (("bool", "int", "float").index(each.kind), each.dtype == "float32"))
        dtype = self.result.dtype if widest.kind == "bool" and self.result.kind != "bool" else widest.dtype
        return [self.cast(each, dtype) if isinstance(each, Operand) else _number(each) for each in operands]

    def floats(self, *operands: Any) -> list[Any]:
        """For an op that torch computes in floats whatever it is given."""
        return [self.cast(each, self.result.dtype) if isinstance(each, Operand) else each for each in operands]

    def cast(self, x: Operand, dtype: str) -> Any:
        same = self.dtype(x.dtype) == self.dtype(dtype) and (x.kind == "bool") == (dtype == "bool")
        return x if same else Call("typecast", (x, self.dtype(dtype)))


def stored_as(dtype: str, options: Mapping[str, str]) -> str:
    if dtype.startswith(("float", "bfloat")) and options["dtype"] in ("bfloat16", "float32", "bfloat8_b"):
        return options["dtype"]
    return _STORED.get(dtype, "float32" if dtype == "float64" else "int32")


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else value
