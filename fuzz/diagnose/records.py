"""The results of a diagnosis. Needs no torch, since the driver reads these."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from fuzz.backends.spec import Spec
from fuzz.case.display import program_text
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT
from fuzz.case.remedy import Mending
from fuzz.diagnose.fixes import Fix, is_short
from fuzz.findings.facts import Facts
from fuzz.findings.result import Result
from fuzz.oracle.verdict import Accuracy, Verdict

_SHOWN_LINES = 6  # source lines; a deep model has one in every layer
_HOLDS_USER_DATA = (
    "No made-up numbers show this fault, so the case holds your model's own weights and inputs. Keep it private: "
    "`fuzz repro` prints them only with --include-my-data."
)


@dataclass(frozen=True)
class ModelFile:
    """Where a user's model is. Its paths are absolute, since workers run in other folders."""

    target: str  # FILE.py:FUNCTION, or a saved model
    package: str = ""  # a converted model to compare with the module, instead of converting it
    min_snr: float | None = None  # the least signal to noise of an output, in decibels, if the user gave one


@dataclass(frozen=True)
class Investigation:
    """A reduced and confirmed case, with its `finding` filled in, while it is investigated.

    `fuzz.reports.details.record_of` turns it into the `FindingRecord` that is stored.
    """

    case: Case
    spec: Spec  # with the plainest options that show it
    verdict: Verdict
    #: For each essential step, the names that its results had before the reduction.
    steps: list[list[str]] = field(default_factory=list)
    facts: Facts | None = field(default=None, kw_only=True)  # `fuzz.diagnose.explain` fills in these two
    mending: Mending | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Unstable:
    """A failure that a fresh worker did not repeat: it shows only sometimes, or only after other cases."""

    case: Case
    spec: Spec
    verdict: Verdict


@dataclass(frozen=True)
class Coincidence:
    """A difference in values that other data of the same kind does not show."""

    case: Case


@dataclass(frozen=True)
class Cause:
    """One reason why a program fails on a backend."""

    result: Result  # of the minimal case, which is `result.program`
    places: list[str]  # source lines in the user's model, as "file:line (module)"
    workaround: str = ""  # lines that were tried, and make the fault go away

    _: KW_ONLY
    steps: list[str] = field(default_factory=list)  # the results, in the whole program, of the steps that take part
    effect: str = ""  # on the whole model's outputs
    note: str = ""
    remedy: Mending | None = None  # None if none was looked for. Its lines are for the minimal case
    cost: str = ""  # how much of the model its remedy moves out of fp16 or the delegate
    workaround_file: Path | None = None  # holds `workaround`, where that is too long to show
    #: The model's inputs as NumPy arrays, if it shows on others than the example. They are never written to a file.
    inputs: Sequence[Any] = field(default=(), compare=False, repr=False)

    @property
    def lines(self) -> list[str]:
        """All that is known beyond the result. A fault that only the model itself shows has no minimal case."""
        program = program_text(self.result.program).splitlines() if self.result.program.outputs else []
        places = [f"at {place}" for place in self.places[:_SHOWN_LINES]]
        if len(self.places) > _SHOWN_LINES:
            places.append(f"and at {len(self.places) - _SHOWN_LINES} more places")
        effect = f"in your model, {self.effect}" if self.effect else ""
        warning = _HOLDS_USER_DATA if self.result.program.may_hold_user_data else ""
        return [*program, *places, *filter(None, [effect, self.note, warning])]

    @property
    def title(self) -> str:
        result = self.result
        return f"{'after' if result.in_pass and result.outcome in SILENT else 'in'} {result.culprit}: {result.detail}"

    def __str__(self) -> str:
        remedy = [] if self.remedy is None else [f"remedy: {self.remedy}" if self.remedy else str(self.remedy)]
        if self.remedy and is_short(self.remedy.lines):
            remedy.append(self.remedy.lines)
        return "\n".join([f"{self.result.backend}: {self.result.outcome} {self.title}", *self.lines, *remedy])


@dataclass(frozen=True)
class Attempt:
    """The whole program on one backend with one set of options."""

    result: Result  # its program has no weights
    causes: list[Cause] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # what was not looked at, and why
    unexplained: str = ""  # a failure that no cause accounts for
    _: KW_ONLY
    accuracy: list[Accuracy] = field(default_factory=list)  # of each of a model's outputs and states
    notes: list[str] = field(default_factory=list)  # what was checked
    headroom: list[str] = field(default_factory=list)  # overflow and noise on inputs that we made; never a finding
    lossy: bool = False  # whether compression has changed weights, so that the results are not meant to be eager's
    own: bool = False  # whether this is the user's own conversion, and not a recording of their model
    named: bool = False  # whether the user asked for this backend by name
    fix: Fix | None = None  # what the program does once the remedies for its causes are applied

    @property
    def passes(self) -> bool:
        """Whether it was judged whole, and showed no fault."""
        return self.result.ok and not (self.causes or self.unexplained or self.unchecked)


@dataclass(frozen=True)
class StatusLine:
    text: str
    lasting: bool = False  # whether it stays on the screen, and is not replaced by the next


#: Shows a cause or some progress to the user at once.
Tell = Callable[[Cause | StatusLine], None]
