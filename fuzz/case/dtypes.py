"""The element types that a case can hold."""

from typing import NamedTuple


class Dtype(NamedTuple):
    kind: str  # "float", "complex", "int" or "bool"
    bits: int
    short: str


DTYPES = {
    "float64": Dtype("float", 64, "f64"),
    "float32": Dtype("float", 32, "f32"),
    "float16": Dtype("float", 16, "f16"),
    "bfloat16": Dtype("float", 16, "bf16"),
    "int64": Dtype("int", 64, "i64"),
    "int32": Dtype("int", 32, "i32"),
    "int16": Dtype("int", 16, "i16"),
    "int8": Dtype("int", 8, "i8"),
    "uint16": Dtype("int", 16, "u16"),
    "uint8": Dtype("int", 8, "u8"),
    "bool": Dtype("bool", 8, "bool"),
    "complex128": Dtype("complex", 128, "c128"),
    "complex64": Dtype("complex", 64, "c64"),
}

#: Those that torch computes with, apart from the complex ones. The most usual of each kind is its first.
REAL_DTYPES = ("float32", "float64", "int64", "int32", "bool", "float16", "bfloat16", "uint8", "int8", "int16")

#: JSON has no spelling for these floats, so a case writes them as strings.
SPECIAL_FLOATS = frozenset({"inf", "-inf", "nan"})


def kind(dtype: str) -> str:
    """Also answers for types that only a backend returns, such as uint32."""
    if dtype in DTYPES:
        return DTYPES[dtype].kind
    return "int" if "int" in dtype else "complex" if "complex" in dtype else "float"


def int_range(dtype: str) -> range:
    bits = DTYPES[dtype].bits
    return range(2**bits) if dtype.startswith("u") else range(-(2 ** (bits - 1)), 2 ** (bits - 1))
