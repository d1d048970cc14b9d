"""A case as the ttnn calls that a user would write. The worker executes them, and a reproducer prints them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fuzz.backends.lowering import Operand, require

#: The ttnn dtype in which a tensor of each torch dtype is stored. ttnn's own rules, from `ttnn/operations/core.py`.
_STORED = {"bool": "uint8", "uint8": "uint8", "float16": "bfloat16", "bfloat16": "bfloat16", "float32": "float32"}


@dataclass(frozen=True)
class TTNNCall:
    function: str  # a name in `ttnn`, or "[]" for indexing
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Constant:
    """`ttnn.<name>`, or the open device for "device"."""

    name: str


class CallBuilder:
    """`tt.add(x, y)` gives the `TTNNCall` for `ttnn.add(x, y)`."""

    def __init__(self, options: Mapping[str, str], result: Operand | None = None) -> None:
        self.options = options
        self._result = result

    def __getattr__(self, function: str) -> Callable[..., TTNNCall]:
        return lambda *args, **kwargs: TTNNCall(function, args, kwargs)

    @property
    def result(self) -> Operand:
        """The type of the step's result on eager: for factories and promotion, never to correct a result."""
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
        tensors = [operand for operand in operands if isinstance(operand, Operand)]
        if not tensors:
            return list(operands)
        widest = max(tensors, key=lambda x: (("bool", "int", "float").index(x.kind), x.dtype == "float32"))
        dtype = self.result.dtype if widest.kind == "bool" and self.result.kind != "bool" else widest.dtype
        return [self.cast(x, dtype) if isinstance(x, Operand) else _number(x) for x in operands]

    def floats(self, *operands: Any) -> list[Any]:
        """For an op that torch computes in floats whatever it is given."""
        return [self.cast(x, self.result.dtype) if isinstance(x, Operand) else _number(x) for x in operands]

    def cast(self, x: Operand, dtype: str) -> Any:
        same = self.dtype(x.dtype) == self.dtype(dtype) and (x.kind == "bool") == (dtype == "bool")
        return x if same else TTNNCall("typecast", (x, self.dtype(dtype)))


def stored_as(dtype: str, options: Mapping[str, str]) -> str:
    if dtype.startswith(("float", "bfloat")) and options["dtype"] in ("bfloat16", "float32", "bfloat8_b"):
        return options["dtype"]
    return _STORED.get(dtype, "float32" if dtype == "float64" else "int32")


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else value
