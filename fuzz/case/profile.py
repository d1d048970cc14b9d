"""The kind of case that a backend can express and finds interesting. Backends declare it; the generator follows."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Profile:
    ops: frozenset[str] | None = None  # full names, such as aten.add.Tensor; None for all that we generate
    #: For leaves and casts. Each kind's first dtype is its usual one; repeat a dtype to make it likelier.
    dtypes: tuple[str, ...] = ("float32",) * 12 + ("int32", "int32", "int64", "bool")
    sizes: tuple[int, ...] = (1, 1, 1, 2, 2, 2, 3, 3, 4, 5)  # of an axis; repeat a size to make it likelier
    max_rank: int = 6  # of every value, intermediates too
    max_elements: int = 2048  # in one value
    scalar_inputs: bool = True  # whether an input may have rank 0
    empty: float = 0.0  # the share of cases that may have an axis of size 0
    special: float = 0.0  # the share of cases that may hold infinities and NaN
    gradients: float = 0.0  # the share of cases that ask for gradients
    patterns: float = 0.25  # the share of cases built round an idiom that optimisers look for
    #: The share of cases that end in a reduction after an op that moves zero, where a tile's padding would leak.
    padding: float = 0.0
    dynamic: float = 0.0  # the share of cases that read sizes at run time, with an axis that is run at two sizes
    max_steps: int = 8  # a random chain has at most 8; only an idiom uses more
    focus: frozenset[str] = frozenset()  # full names of ops, one of which is in every case
    _: KW_ONLY
    theme: str = ""  # the one kind of case that is wanted, as a source names it; empty for any
