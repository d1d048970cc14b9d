"""What a backend declares about itself. Standard library only: declaring must not import the library under test.

A backend is a subclass of `Backend`, registered under the entry point group `fuzz.backends`, and a worker program
that answers the requests of `fuzz.backends.messages`.
"""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzz.backends.code import Code
from fuzz.backends.fix_code import FixCode
from fuzz.backends.grammar import Grammar
from fuzz.backends.interface import EXPORT, Interface
from fuzz.backends.library import Library
from fuzz.backends.messages import Failure, Frame
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import USER_MODEL, Array, Case, Role, Step, Tensor
from fuzz.case.profile import Profile
from fuzz.case.remedy import Change, RemedyKind, Setting

if TYPE_CHECKING:
    from fuzz.environments.python import Environment


class Ability(StrEnum):
    """What a backend can do beyond one call with static shapes. A case that needs a missing one is `unchecked`."""

    CALLS = "calls"  # it compiles once, for every size that the case allows, and answers `Request.calls`
    STATE = "state"  # it keeps tensors of the role `state` from call to call, and reports them
    COMPLEX = "complex"  # it takes complex tensors
    COMPLEX_INSIDE = "complex inside"  # only between steps; complex inputs reach it as real and imaginary parts
    STRIDES = "strides"  # it gives each tensor the `strides` that the case says, and never makes one contiguous
    NAMES = "names"  # it holds a constant under its `name`, as a parameter or a buffer
    QUANTISED = "quantised"  # it takes PT2E's `quantized_decomposed` ops as steps, and uint16 tensors
    COMPLEX_SCALARS = "complex scalars"  # it reads an argument such as "0.0+1.0j"
    CONTROL_FLOW = "control flow"  # it takes `cond` and loops as steps, and converts their bodies itself


#: Case format 3 without control flow. A worker that builds a `CaseModule`, and feeds it `torch_calls`, has these.
FORMAT_3 = frozenset({Ability.STRIDES, Ability.NAMES, Ability.QUANTISED, Ability.COMPLEX_SCALARS})


class Phase(StrEnum):
    CAPTURE = "capture"  # torch's own work, whose faults are never findings
    LOWER = "lower"
    OPTIMISE = "optimise"
    COMPRESS = "compress"
    RUN = "run"


@dataclass(frozen=True)
class Stage:
    """One part of a stack. A fault in it is reported to its owner."""

    name: str  # as the worker's failures and snapshots call it
    phase: Phase
    owner: str  # the project
    version: str
    _: KW_ONLY
    #: Only some options use this stage (a delegate, for example), so its faults get signatures of their own.
    apart: bool = False
    #: The spec of another backend that runs the same code. A fault that also shows there joins that backend's cause.
    shared_with: str = ""


@dataclass(frozen=True)
class Option:
    choices: tuple[str, ...]  # the first is the default, and what the reducer tries to return to; empty for free text
    weights: tuple[int, ...] = ()  # how often `run` picks each choice; without weights it keeps the default
    #: The option chooses what really runs (a mode, a card), so only the command line sets it, never a case.
    local: bool = False
    selects_code: bool = False  # each choice has faults of its own, so steering tracks each separately
    _: KW_ONLY
    #: No case can get the outcome `agree` while this option is set, so the trivial case runs without it.
    checks_less: bool = False
    #: Replaces `choices`. The option applies only to the cases that `profile` generates for it, and not to models.
    grammar: Grammar | None = None

    @property
    def default(self) -> str:
        return self.choices[0] if self.choices else ""

    def plainer(self, value: str) -> list[str]:
        """The simpler values that the reducer tries instead of this one, the simplest first."""
        if self.grammar:
            return self.grammar.plainer(value)
        return [self.default] if any(self.weights[:1]) and value != self.default else []


@dataclass(frozen=True)
class Status:
    ready: bool
    version: str = ""
    evidence: str = ""  # what computes the results: an `Evidence`, or the backend's own word
    #: If not ready, what the user must do. If ready, what is missing for a better mode, if anything.
    advice: str = ""
    caveat: str = ""  # printed beside every result: what this mode cannot see
    max_jobs: int | None = None  # where workers share something scarce, such as a card

    def jobs_allowed(self, wanted: int) -> int:
        return min(wanted, self.max_jobs or wanted)


@dataclass(frozen=True)
class Launch:
    """How to start a worker. Equal launches share a process. It starts in an empty scratch folder."""

    command: tuple[str, ...]
    environment: tuple[tuple[str, str], ...] = ()  # added to our own environment
    timeout: float = 30  # seconds by the worker's `Clock` for a small case; a case that exceeds it twice is a `hang`
    memory: int = 4 * 2**30  # resident bytes; far above what any generated case needs
    lifetime: int = 100_000  # cases before the worker is replaced, for a library that leaks
    #: For `python_worker` commands on Linux: import once, then fork each new worker, which makes a restart cheap.
    #: Safe only if importing the worker's module opens no device and starts no thread that the library relies on.
    forks: bool = False
    _: KW_ONLY
    #: With `forks`: the worker needs only our own environment, so it may be forked from a runner, and share the
    #: runner's imports and the user's model.
    inherits: bool = False
    #: With `forks`: one parent serves all of a campaign's jobs on a machine, so several of its forks run at once.
    #: Safe only if they write to no file or folder that was chosen before the fork. Each has its own scratch folder.
    shared: bool = False
    #: With `shared`: the worker uses our own torch, so that parent may be forked from a process that has imported
    #: torch and run nothing. `inherits` implies this.
    shares_torch: bool = False
    #: With `forks`: the library's threads use CPU while it waits, so the worker is paused between requests. Safe only
    #: if it holds no lock at that time that another process needs.
    polls: bool = False


def python_worker(factory: str, *arguments: str, python: str = sys.executable) -> tuple[str, ...]:
    """The command for a worker written in Python.

    `factory` is `module:name`. It is called once with `arguments`, and returns a function from `Request` to
    `Observation`. `python` may be another environment's interpreter: only this package is added to its imports.
    If the factory has a `warm_up` attribute, that is called with `arguments` first, and only once for all forks.
    """
    return (python, str(Path(__file__).with_name("bootstrap.py")), factory, *arguments)


@dataclass(frozen=True)
class Rule:
    """Gives an outcome to a failure that matches every given pattern.

    The first matching rule wins. A failure that matches no rule is an `error` or a `crash`.
    Prefer where it was raised (`stage`, `file`, `function`) to `message`, whose words change between releases.
    A rule never matches on the program alone: an unrelated bug in such a program would be mistaken for the limit.
    """

    outcome: str  # an `Outcome`: unsupported, skipped, unchecked or error
    source: str  # where the backend documents this behaviour
    message: str = ""
    type: str = ""
    function: str = ""
    stage: str = ""
    #: The name used in signatures, for a symptom that is raised in several places (after trace and after export).
    symptom: str = ""
    _: KW_ONLY
    file: str = ""  # a pattern for the file of the backend's innermost frame
    unbound: str = ""  # a pattern for one of `Failure.unbound`
    foreign: bool = False  # it matches only a failure that is `Failure.foreign`
    #: A further condition on the failure and the program. If `stage` is the rule's only pattern, the condition must
    #: depend on the failure: if it would also accept an unrelated failure, the rule does not match.
    when: Callable[[Failure, Case], bool] | None = None
    shared: bool = False  # its `symptom` is one cause, whichever op shows it
    #: With `shared`: the trait of the steps that trigger it, such as `bool`. Steering tracks it across all ops.
    trait: str = ""

    def matches(self, failure: Failure, case: Case | None = None) -> bool:
        if self.foreign and not failure.foreign:
            return False
        if self.unbound and not any(re.search(self.unbound, op) for op in failure.unbound):
            return False
        in_file = re.search(self.file, failure.frames[-1].file if failure.frames else "") is not None
        if not (in_file and all(re.search(getattr(self, key), getattr(failure, key)) for key in _RULE_KEYS)):
            return False
        return not self.when or bool(case and self.when(failure, case) and not self.ignores(failure, case))

    def ignores(self, failure: Failure, case: Case) -> bool:
        """Whether the rule would also match an unrelated failure of this program in the same stage."""
        if self.when is None or self.message or self.type or self.function or self.file or self.unbound:
            return False
        frames = (Frame("unrelated.py", "unrelated"),)
        return self.when(Failure(failure.stage, "Unrelated", "unrelated", "unrelated", frames=frames), case)


_RULE_KEYS = ("message", "type", "function", "stage")


@dataclass(frozen=True)
class Difference:
    """An output, a gradient or an input read back (an echo) whose shape or dtype differs from eager's."""

    name: str
    expected: Array
    actual: Array
    case: Case
    options: Mapping[str, str]
    types: Mapping[str, Array]  # of every tensor, on eager


@dataclass(frozen=True)
class Convention:
    """Something that a backend does differently by design. Values are still compared, in row-major order."""

    aspect: str  # "shape" or "dtype"
    summary: str
    source: str
    explains: Callable[[Difference], bool]


@dataclass(frozen=True)
class Arithmetic:
    """The lowest precision that a backend computes in. The oracle also allows for the case's own dtypes."""

    precision: str = "float32"  # float64, float32, tfloat32, float16 or bfloat16
    int_bits: int = 64  # an integer result that needs more is unspecified

    @staticmethod
    def of_own_dtypes(case: Case) -> Arithmetic:
        """For kernels that compute in each tensor's own dtype, so that integers and float64 lose nothing to float32."""
        return Arithmetic("float32" if case.origin == USER_MODEL else "float64")


@dataclass(frozen=True)
class Fault:
    """What a reproducer has to show."""

    case: Case
    spec: Spec
    outcome: str
    subject: str  # the output or tensor that differs, if the backend raised no error
    expected: Array | None  # what eager gives for it
    types: Mapping[str, Array]
    version: str
    evidence: str


@dataclass(frozen=True)
class Program:
    """The source of a reproducer."""

    language: str  # as a Markdown fence names it
    text: str


class Backend(ABC):
    """What a plugin subclasses. The rest of the package calls it through `registry.ResolvedBackend`.

    Every `spec` has a value for each option, except in `options`, `install` and `model_options`.
    """

    name: str
    summary: str
    by_default: bool = True  # whether commands use it without being told to
    is_control: bool = False  # it only imitates a backend, to test the oracle, so its accuracy is not published
    takes_models: bool = False  # whether its worker answers `Request.model`
    package_suffix: str = ""  # of the converted models that it reads; if empty, it is offered all of them
    capture_option: str = ""  # the option that chooses between `TRACE` and `EXPORT`, if the backend has one
    rules: Sequence[Rule] = ()
    conventions: Sequence[Convention] = ()
    code: Code | None = None  # a map of its source, if that is Python; causes are then grouped by source location
    as_shipped: Mapping[str, str] = {}  # the options that turn off any debugging switch which its worker sets
    as_documented: Mapping[str, str] = {}  # the options under which it skips a use that its docs exclude
    recovery: str = ""  # what to tell the user when a worker no longer passes the trivial case after a hang

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return {}

    @abstractmethod
    def status(self, spec: Spec) -> Status:
        """Must be quick and change nothing. It is also called for a `spec.release` that is not installed."""

    @abstractmethod
    def launch(self, spec: Spec) -> Launch:
        """Called for every case, so anything slow in it must be cached."""

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        return frozenset()

    def stages(self, spec: Spec) -> Sequence[Stage]:
        """The stages in the order in which they run. Whatever happens outside them belongs to the backend itself."""
        return ()

    def library(self, spec: Spec) -> Library | None:
        """Where its Python source is, for `run --pass` and `--diff`. Its worker then answers `Request.passes`."""
        return None

    def not_run(self, spec: Spec) -> Sequence[str]:
        """The files that the user has changed in a checkout, but which are not what runs. No case is then judged."""
        return ()

    def tested_torch(self, spec: Spec) -> str | None:
        """The newest torch that its authors tested this release with, if known. Bug reports mention a newer one."""
        return None

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        """Makes the backend ready, reporting progress through `say`, or raises `BackendError`."""
        raise BackendError(f"{self.name} has nothing to install; `fuzz backends` says what it needs")

    def cached_release(self, spec: Spec) -> Environment | None:
        """The release's install in the cache, if it runs from there. A user's model is loaded with it on the path."""
        return None

    def releases(self) -> list[str]:
        """The versions that can be installed, oldest first. It may ask a package index."""
        return []

    def reproducer(self, fault: Fault) -> Program:
        """A program that uses only torch and the backend, and fails as the case does."""
        raise BackendError(f"{self.name} does not print reproducers")

    def suite_test(self, fault: Fault) -> Program | None:
        """The same as a test for the backend's own suite, with its helpers. A comment says where it belongs."""
        return None

    def without_pass(self, spec: Spec, graph_pass: str) -> tuple[Spec, str] | None:
        """The spec that leaves a graph pass out, and the lines with which a user does the same."""
        return None

    def remedies(self, spec: Spec, outcome: str, graph_pass: str) -> list[Setting]:
        """Its own settings that may avoid a fault, the mildest first. `graph_pass` is the one at fault, if any."""
        skipped = self.without_pass(spec, graph_pass) if graph_pass else None
        if not skipped:
            return []
        new_spec, user_code = skipped
        return [Setting(Change(RemedyKind.SKIP_PASS, graph_pass), new_spec.options, user_code)]

    def with_setting(self, spec: Spec, options: Mapping[str, str]) -> Spec:
        """The spec with the options of one more `Setting` added to those that it already has."""
        return spec.with_options(options)

    def op_remedies(self, spec: Spec, ops: Callable[[], Sequence[str]]) -> list[Setting]:
        """Settings that run some of a failing case's ops elsewhere. `ops` gives their names, the likeliest first."""
        return []

    def range_remedies(self, spec: Spec, script: Path, min_snr: float) -> Iterable[Setting]:
        """Settings that keep a few ops in fp32 for the model that a fix script converts, the fewest first."""
        return ()

    def fix_code(self, spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode | None:
        """Its part of a script that converts a model, if it `takes_models`. `own` is `Interface.options`."""
        return None

    def model_options(self, spec: Spec, settings: Mapping[str, str]) -> list[dict[str, str]]:
        """The options to try a user's model with, given the text of their own arguments for the converter."""
        return [{}]

    def capture_method(self, spec: Spec) -> str:
        """How a user's module is captured: `TRACE` or `EXPORT`."""
        return spec.options.get(self.capture_option, EXPORT)

    def reads_package(self, path: str) -> bool:
        """Whether it can compare this converted model with the user's module."""
        return self.takes_models and self.package_suffix in ("", Path(path).suffix)

    def interface(self, settings: Mapping[str, Any]) -> Interface:
        """What a user's own arguments for the converter say, if it `takes_models`. Called in a runner."""
        return Interface()

    def profile(self, spec: Spec) -> Profile:
        """What to generate for it."""
        return Profile()

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        return Arithmetic()

    def trivial_case(self, spec: Spec) -> Case:
        """Each new worker must get this case right before its other results are trusted."""
        x = Tensor(role=Role.INPUT, dtype="float32", shape=[2, 2], data=[1.0, -2.0, 0.5, 3.0])
        return Case({"x": x}, [Step("t0", "aten.add.Tensor", ["%x", "%x"])], ["t0"])

    def clean_up(self, pid: int) -> None:  # noqa: B027 - most backends leave nothing behind
        """Removes what the worker with this process id, now ended, left outside its scratch folder."""
