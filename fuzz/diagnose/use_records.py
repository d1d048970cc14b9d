"""A model's distinct uses of ops, and what became of each. Needs no torch, since the driver reads these."""

from dataclasses import dataclass, field

from fuzz.backends.messages import Shortfall
from fuzz.case.outcomes import Outcome
from fuzz.findings.op_support import Support


@dataclass
class Use:
    """An op with one set of arguments, operand types and roles."""

    op: str  # such as aten.add.Tensor
    text: str  # add(x: f32[2,3], a: const f32[3])
    count: int = 0  # of the model's steps
    places: list[str] = field(default_factory=list)  # the user's file, line and module, each once


@dataclass(frozen=True)
class Uses:
    uses: list[Use]  # in the order in which the model first has them
    notes: list[str]  # what the recording does not hold


@dataclass(frozen=True)
class UseResult:
    status: Support
    outcome: Outcome
    detail: str = ""
    values_checked: bool = False
    shortfall: Shortfall | None = None  # why the backend left it unchecked
