"""What the driver can ask of a runner. A task is a value whose type says what comes back. Needs no torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.records import Attempt, Coincidence, Unstable
from fuzz.diagnose.use_records import Trial, Uses
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.result import Depth, Result
from fuzz.oracle.verdict import Verdict
from fuzz.runner.aim import PLAIN, Aim, Choice, Menu
from fuzz.runner.replies import Filed, Inherited, Probed

if TYPE_CHECKING:
    from fuzz.runner.session import Session

Reply = TypeVar("Reply", covariant=True)


class Task(ABC, Generic[Reply]):
    @abstractmethod
    def run(self, session: Session) -> Reply:
        """Called in the runner."""


@dataclass(frozen=True)
class Validate(Task[None]):
    """Raises `CaseError` if eager rejects the case."""

    case: Case

    def run(self, session: Session) -> None:
        session.validate(self)


@dataclass(frozen=True)
class Replay(Task[Result]):
    case: Case
    spec: Spec
    strict: bool = False
    path: Path | None = None
    depth: Depth = Depth.NAME

    def run(self, session: Session) -> Result:
        return session.replay(self)


@dataclass(frozen=True)
class MakeUpData(Task[Case | None]):
    """The case with made-up data on which it fails in the same way. None if there is none, or it does not fail."""

    case: Case
    spec: Spec

    def run(self, session: Session) -> Case | None:
        return session.make_up_data(self)


@dataclass(frozen=True)
class Reproduce(Task[tuple[Verdict, str]]):
    """A standalone program, or a whole bug report."""

    case: Case
    spec: Spec
    as_issue: bool

    def run(self, session: Session) -> tuple[Verdict, str]:
        return session.reproduce(self)


@dataclass(frozen=True)
class Investigate(Task[Filed | Inherited | Unstable | Coincidence | None]):
    """From a failing case to a finding. None if it does not fail."""

    case: Case
    spec: Spec
    others: tuple[Spec, ...] = ()  # the backends on which a bug is also run
    fixed: tuple[str, ...] = ()  # the options that are not reduced
    aim: Aim | None = None

    def run(self, session: Session) -> Filed | Inherited | Unstable | Coincidence | None:
        return session.investigate(self)


@dataclass(frozen=True)
class Learn(Task[None]):
    """Adds to what later probes of this backend know."""

    given: Spec  # with only the options that the user fixed
    knowledge: Knowledge

    def run(self, session: Session) -> None:
        session.learn(self)


@dataclass(frozen=True)
class Probe(Task[Probed]):
    """One case of a campaign."""

    given: Spec
    seed: int
    index: int
    ops: tuple[str, ...] = ()
    choice: Choice = PLAIN
    aim: Aim | None = None

    def run(self, session: Session) -> Probed:
        return session.probe(self)


@dataclass(frozen=True)
class ListChoices(Task[Menu]):
    given: Spec
    ops: tuple[str, ...] = ()

    def run(self, session: Session) -> Menu:
        return session.list_choices(self)


@dataclass(frozen=True)
class Generate(Task[list[Case]]):
    given: Spec | None
    seed: int
    indices: range
    ops: tuple[str, ...] = ()

    def run(self, session: Session) -> list[Case]:
        return session.generate(self)


@dataclass(frozen=True)
class ListOps(Task[list[str]]):
    """Every op that is generated. Raises `CaseError` for a name in `wanted` that is not."""

    wanted: tuple[str, ...] = ()

    def run(self, session: Session) -> list[str]:
        return session.list_ops(self)


@dataclass(frozen=True)
class ListUses(Task[Uses]):
    """Records a model, and gives its distinct uses of ops."""

    model: str

    def run(self, session: Session) -> Uses:
        return session.list_uses(self)


@dataclass(frozen=True)
class TryUse(Task[Trial]):
    """One of those, by its place. Their values stay in the runner, and a new runner records the model again."""

    model: str
    place: int
    spec: Spec

    def run(self, session: Session) -> Trial:
        return session.try_use(self)


@dataclass(frozen=True)
class CheckBackend(Task[list[str]]):
    """Where a backend breaks the protocol."""

    spec: Spec
    cases: int

    def run(self, session: Session) -> list[str]:
        return session.check_backend(self)


@dataclass(frozen=True)
class SurveyCase(Task[Attempt]):
    """Every cause of one case's failure on one backend. Each is also told as soon as it is known."""

    case: Case
    spec: Spec
    strict: bool
    fixed: tuple[str, ...]  # the options that are not reduced

    def run(self, session: Session) -> Attempt:
        return session.survey_case(self)


@dataclass(frozen=True)
class LoadModel(Task[list[Spec]]):
    """Each way in which the model is to be tried on these backends."""

    model: str
    backends: tuple[Spec, ...]
    package: str = ""

    def run(self, session: Session) -> list[Spec]:
        return session.load_model(self)


@dataclass(frozen=True)
class SurveyModel(Task[Attempt]):
    """As `SurveyCase`, for a user's model."""

    model: str
    spec: Spec
    strict: bool
    package: str = ""

    def run(self, session: Session) -> Attempt:
        return session.survey_model(self)


@dataclass(frozen=True)
class Mend(Task[Attempt]):
    """The attempt that one of those two gave, with remedies. A script is tried at `draft`, if that is given."""

    survey: SurveyCase | SurveyModel
    attempt: Attempt
    draft: Path | None = None

    def run(self, session: Session) -> Attempt:
        return session.mend(self)
