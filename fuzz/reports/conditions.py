"""The conditions under which an op fails, in words. Needs no torch."""

from collections.abc import Mapping, Sequence

from fuzz.case.outcomes import Outcome
from fuzz.findings.blame import Blame

_WHAT: dict[str, str] = {
    Outcome.SHAPE: "gives the wrong shape",
    Outcome.DTYPE: "gives the wrong dtype",
    Outcome.VALUE: "gives wrong values",
    Outcome.GRADIENT: "gives a wrong gradient",
    Outcome.ERROR: "raises an error",
    Outcome.CRASH: "crashes",
    Outcome.HANG: "hangs",
    Outcome.UNSUPPORTED: "is refused",
}
_TRAITS = {
    "bool": "a bool tensor",
    "complex": "a complex tensor",
    "const": "only constant operands",
    "dynamic": "a dynamic axis",
    "empty": "an empty tensor",
    "f16": "a float16 tensor",
    "f64": "a float64 tensor",
    "int": "an integer tensor",
    "negdim": "a negative axis",
    "nonfinite": "an infinity or NaN",
    "rank0": "a 0-dim tensor",
    "size": "a size read at run time",
    "state": "state",
    "view": "a write through a view",
    "dtype_bool": "dtype=bool",
    "dtype_int": "an integer dtype argument",
}
#: Arguments that pick a mode by a word, which a trait has after the argument's name.
_MODES = ("approximate", "indexing", "mode", "padding", "reduce", "rounding_mode")


def condition(blame: Blame, options: Mapping[str, str]) -> str:
    """`options` are the backend's that the failure needs."""
    parts = [_WHAT.get(blame.seen.outcome, f"ends in {blame.seen.outcome}")]
    if blame.traits:
        parts.append(f"with {_listed([_trait(each) for each in blame.traits])}")
    neighbours = [
        f"{word} {_listed(list(dict.fromkeys(ops)))}"
        for word, ops in (("after", blame.before), ("followed by", blame.after))
        if ops
    ]
    if neighbours:
        parts.append(", and ".join(neighbours))
    if len(parts) == 1:
        parts.append("in uses like the example")
    text = " ".join(parts) + (f", in the pass {blame.graph_pass}" if blame.graph_pass else "")
    return text + (f", under {_listed([f'{key}={value}' for key, value in options.items()])}" if options else "")


def _trait(trait: str) -> str:
    argument, _, word = trait.rpartition("_")
    if argument in _MODES and word not in ("idx", "mode", "value"):
        return f'{argument}="{word}"'
    return _TRAITS.get(trait, f"`{trait}` given")


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
