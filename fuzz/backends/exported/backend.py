"""The part of a declaration that is the same for every stack that starts from `torch.export`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from packaging.version import Version

from fuzz.backends.interface import EXPORT, Interface
from fuzz.backends.protocol import Backend, Fault, Launch, Phase, Program, Stage, Status, python_worker
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.profile import Profile
from fuzz.environments.python import Environment, is_version, published, torch_version
from fuzz.environments.wheels import missing_wheel

CAPTURE = "capture"
PROFILE = Profile(
    empty=0.01, special=0.02, max_steps=14, flexible=0.12, state=0.03, complex=0.01, wide=0.01, half=0.03, spare=0.1
)
_LIFETIME = 400  # programs; torch's caches grow with every program


class ExportedBackend(Backend):
    takes_models = True
    package: str
    version: str  # the release that is installed when none is named
    oldest: str  # the oldest supported release
    worker: str  # `module:name`, as `python_worker` takes it
    imports: tuple[str, ...]  # the modules that the worker needs
    variables: Mapping[str, str] = {}  # environment variables for the worker

    @abstractmethod
    def evidence(self, spec: Spec) -> tuple[str, str]:
        """What really runs, and a caveat about what that cannot show."""

    @abstractmethod
    def own_stages(self, spec: Spec, environment: Environment) -> Sequence[Stage]:
        """The stages that follow the capture."""

    @abstractmethod
    def script_part(self, fault: Fault) -> str:
        """Imports, then `run(program, calls)`, which gives the last call's outputs and the buffers that it keeps."""

    def pins(self, version: Version) -> tuple[str, ...]:
        """Requirements that the release has but does not declare."""
        return ()

    def result_dtype(self, dtype: str) -> str:
        """The dtype that the stack gives to a result whose dtype on eager is `dtype`."""
        return dtype

    def environment(self, spec: Spec) -> Environment:
        version = spec.release or self.version
        if not is_version(version):
            raise BackendError(f"{self.name}@{version}: not a version of {self.package}")
        if Version(version) < Version(self.oldest):
            raise BackendError(f"{self.name}@{version}: releases before {self.oldest} are not supported")
        pins = self.pins(Version(version))
        return Environment(self.package, version, pins=pins, requires_torch=True, imports=self.imports)

    def status(self, spec: Spec) -> Status:
        environment, (evidence, caveat) = self.environment(spec), self.evidence(spec)
        if not environment.installed:
            install = f"run `fuzz backends --install {Spec(self.name, spec.release)}`"
            return Status(False, environment.version, advice=missing_wheel(self.package) or install)
        return Status(True, environment.version, evidence, caveat=caveat)

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        if not spec.release and (problem := missing_wheel(self.package)):  # another release may have more wheels
            raise BackendError(problem)
        self.environment(spec).install(say)

    def releases(self) -> list[str]:
        return published(self.package, self.oldest)

    def launch(self, spec: Spec) -> Launch:
        variables = {"PYTHONPATH": str(self.environment(spec).folder), **self.variables}
        return Launch(python_worker(self.worker), tuple(variables.items()), lifetime=_LIFETIME, forks=True)

    def stages(self, spec: Spec) -> Sequence[Stage]:
        environment = self.environment(spec)
        capture = Stage(CAPTURE, Phase.CAPTURE, "torch", environment.version_of("torch") or torch_version())
        return (capture, *self.own_stages(spec, environment))

    def interface(self, settings: Mapping[str, Any]) -> Interface:
        return Interface(implies_states=(EXPORT,), unused=[key for key in settings if key != "package"])

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.exported.reproducer import script  # needs torch, which a declaration must not import

        return Program("python", script(fault, self))
