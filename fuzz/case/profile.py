"""The kind of case that a backend can express and finds interesting. Backends declare it; the generator follows."""

from dataclasses import KW_ONLY, dataclass

from fuzz.case.strides import Layout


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
    patterns: float = 0.25  # the share of cases built around an idiom that optimisers look for
    #: The share of cases that end in a reduction after an op that moves zero, where a tile's padding would leak.
    padding: float = 0.0
    dynamic: float = 0.0  # the share of cases that read sizes at run time, with an axis that is run at two sizes
    max_steps: int = 8  # a random chain has at most 8; only an idiom uses more
    focus: frozenset[str] = frozenset()  # full names of ops, one of which is in every case
    _: KW_ONLY
    flexible: float = 0.0  # the share of cases with dynamic axes, as ranges or lists, that are called three times
    state: float = 0.0  # the share of cases that keep buffers from call to call
    complex: float = 0.0  # the share of cases that pass through complex numbers
    wide: float = 0.0  # the share of cases with the axes or the operand counts of real models
    half: float = 0.0  # the share of cases, of any kind, whose floats are float16
    extreme: float = 0.0  # the share of cases, of any kind, whose floats may be tiny or huge
    spare: float = 0.0  # the share of steps that are given one more optional argument
    #: With `Ability.STRIDES`: the share of cases, of any kind, in which some tensors are not contiguous.
    layouts: float = 0.0
    channels_last: float = 0.0  # with `Ability.STRIDES`: the share of cases that start from a channels-last image
    input_layouts: tuple[Layout, ...] = tuple(Layout)  # those that its runtime takes; a constant may have any
    #: With `Ability.NAMES`: the share of cases, of any kind, whose constants are named parameters and buffers.
    names: float = 0.0
    modules: float = 0.0  # with `Ability.NAMES`: the share of cases that are made of `torch.nn`'s own layers
    packed_sequences: float = 0.0  # likewise, of a recurrent layer on a packed sequence, which export cannot capture
    between_layers: float = 0.0  # likewise, of a few ops between two layers, where a quantiser puts its scales
    control_flow: float = 0.0  # with `Ability.CONTROL_FLOW`: the share of cases with `cond` or loops
    constants: float = 0.0  # the share of cases that start with any op, on any mix of constants and inputs
    weights: bool = False  # every case is a layer with weights that are worth compressing
    picture: tuple[int, ...] = ()  # the shape of every case's first input, an image; 0 stands for any size
    theme: str = ""  # the one kind of case that is wanted, as a source names it; empty for any
    #: Where a new kernel takes seconds to compile: how many cases a campaign builds from programs that have run, after
    #: each new one that passes. Such a backend's findings also keep their shapes until last, and get no remedy.
    reuse: int = 0
    #: Where each conversion has a fixed cost: the most cases that a campaign may pack into one program.
    pack: int = 1
    #: Where a run costs far more than drawing a case: steering draws this many, and runs the least familiar.
    candidates: int = 1
    #: Ops, by short name, that take as long to convert as dozens of others. They are picked less, and never packed.
    slow: frozenset[str] = frozenset()
    #: With `Ability.CALLS`: the mean number of further calls, with boundary values, for a case that is likely to pass.
    further_inputs: float = 0.0
    #: Every dtype that the backend takes, for a sweep, the most usual first. If empty, it takes those of a campaign.
    all_dtypes: tuple[str, ...] = ()

    @property
    def sweep_dtypes(self) -> tuple[str, ...]:
        return self.all_dtypes or tuple(dict.fromkeys(self.dtypes + (("float16",) if self.half else ())))

    @property
    def is_narrow(self) -> bool:
        """Whether the backend takes only cases that were generated for this profile."""
        return self.weights or bool(self.picture)
