"""How accurate a backend's unary op is in one dtype: what a sweep stores, and `accuracy.csv` and `fuzz ops` show."""

from collections.abc import Iterable
from typing import Literal

import msgspec

#: A result is right if it is at most this far from the reference. The oracle takes as many epsilons for equal.
RIGHT_ULP = 4

#: JSON has no infinity or NaN, so those are strings, as in a case.
Number = float | Literal["inf", "-inf", "nan"]


class Errors(msgspec.Struct, frozen=True, array_like=True):
    """All but `special_wrong` is about the ordinary inputs: zeros and normal numbers."""

    max_ulp: Number  # among those whose reference is finite in the dtype
    worst_input: Number
    worst_result: Number
    worst_reference: Number
    right_from: float | None  # the ends of the longest range of inputs that are all right; None if there is none
    right_to: float | None
    inputs: int
    wrong: int
    special_wrong: tuple[str, ...] = ()  # the other kinds of input with a wrong result: subnormal, inf or nan


class Measurement(msgspec.Struct, frozen=True, array_like=True):
    backend: str  # with the options that decide what ran
    version: str
    evidence: str
    op: str  # without its overload, and with any mode: `exp`, `gelu(approximate=tanh)`
    dtype: str
    errors: Errors
    kernels: tuple[str, ...] = ()  # if the backend names them
    processor: str = ""  # of the machine that ran it, such as `x86_64 AVX2`; libraries choose kernels by that

    @property
    def key(self) -> tuple[str, ...]:
        return self.backend, self.version, self.evidence, self.op, self.dtype

    @property
    def backend_name(self) -> str:
        return self.backend.partition(":")[0]

    @property
    def op_name(self) -> str:
        return self.op.partition("(")[0]

    def to_json(self) -> dict[str, object]:
        """Flat, with the keys that are the columns of `accuracy.csv`."""
        fields = msgspec.structs.asdict(self) | msgspec.structs.asdict(self.errors)
        return {name: value for name, value in fields.items() if name != "errors"}


def latest(measurements: Iterable[Measurement]) -> list[Measurement]:
    """The last one with each key, sorted by key."""
    by_key = {measurement.key: measurement for measurement in measurements}
    return [by_key[key] for key in sorted(by_key)]
