"""The part of a declaration that is the same for every stack that starts from `torch.export`."""

import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from fuzz.backends import over_wheel
from fuzz.backends.exported.checkout import Build, Checkout, Layout, source_at
from fuzz.backends.exported.interface import export_interface
from fuzz.backends.interface import GRADIENTS, OFF, Interface
from fuzz.backends.library import Library
from fuzz.backends.protocol import Backend, Fault, Launch, Option, Phase, Program, Stage, Status, python_worker
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.dtypes import REAL_DTYPES
from fuzz.case.profile import Profile
from fuzz.environments.installed import Release, installed_release, known_conflicts
from fuzz.environments.overlay import python_path
from fuzz.environments.python import Environment, is_version, published, torch_version
from fuzz.environments.wheels import missing_wheel

CAPTURE = "capture"
PROFILE = Profile(
    empty=0.01,
    special=0.02,
    max_steps=14,
    flexible=0.12,
    constants=0.06,
    state=0.03,
    complex=0.01,
    wide=0.01,
    half=0.03,
    spare=0.1,
    layouts=0.06,
    channels_last=0.04,
    names=0.03,
    modules=0.05,
    control_flow=0.02,
    pack=32,
    candidates=6,
    slow=frozenset("gru lstm rnn_relu rnn_tanh upsample_bicubic2d".split()),  # each decomposes into hundreds of nodes
    further_inputs=2,
    all_dtypes=REAL_DTYPES,
)
_LIFETIME = 400  # programs; torch's caches grow with every program


class ExportedBackend(Backend):
    takes_models = True
    package: str
    version: str  # the newest stable release; it goes into the cache if none is named or installed beside us
    oldest: str  # the oldest supported release
    layout: Layout
    worker: str  # `module:name`, as `python_worker` takes it
    imports: tuple[str, ...]  # the modules that the worker needs
    #: Modules whose threads a fork would lose. A runner in which the user's code has imported one is not forked.
    threaded_modules: tuple[str, ...] = ()
    variables: Mapping[str, str] = {}  # environment variables for the worker

    @abstractmethod
    def evidence(self, spec: Spec) -> tuple[str, str]:
        """What really runs, and a caveat about what that cannot show."""

    @abstractmethod
    def own_stages(self, spec: Spec, environment: Release | Build) -> Sequence[Stage]:
        """The stages that follow the capture."""

    @abstractmethod
    def script_part(self, fault: Fault) -> str:
        """Imports, then `run(program, calls)`, which gives the last call's outputs and the buffers that it keeps.

        Under the option `quantise`, it also defines `quantise(model)`.
        """

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return {GRADIENTS: Option(("", OFF))}

    def pins(self, version: Version) -> tuple[str, ...]:
        """Requirements that the release has but does not declare."""
        return ()

    def result_dtype(self, dtype: str) -> str:
        """The dtype that the stack gives to a result whose dtype on eager is `dtype`."""
        return dtype

    def source(self, spec: Spec) -> Checkout | Build | None:
        """None unless the spec names a folder."""
        if not spec.release or is_version(spec.release):
            return None
        if source := source_at(Path(spec.release).expanduser().absolute(), self.package, self.layout):
            return source
        neither = f"a checkout with {self.layout.version_file}, nor an environment that has {self.package}"
        raise BackendError(f"{self.name}@{spec.release}: not a version of {self.package}, nor {neither}")

    def library(self, spec: Spec) -> Library | None:
        return source.library if isinstance(source := self.source(spec), Checkout) else None

    def not_run(self, spec: Spec) -> Sequence[str]:
        return source.not_run if (source := self.source(spec)) else ()

    def environment(self, spec: Spec) -> Release | Build:
        """The release that is installed beside us, unless another is named. For a checkout, the nearest one."""
        if isinstance(source := self.source(spec), Build):
            return source
        if source:
            number, usual = Version(source.version).base_version, self.environment(Spec(self.name))
            if Version(number) >= Version(Version(usual.version).base_version):
                return usual
            spec = Spec(self.name, number)
        cached = self.environment_in_cache(spec)
        return installed_release(self.package, spec.release) or cached

    def environment_in_cache(self, spec: Spec) -> Environment:
        version = spec.release or self.version
        if self._is_too_old(version):
            raise BackendError(f"{self.name}@{version}: releases before {self.oldest} are not supported")
        pins = self.pins(Version(version))
        return Environment(self.package, version, pins=pins, requires_torch=True, imports=self.imports)

    def cached_release(self, spec: Spec) -> Environment | None:
        environment = self.environment(spec)
        return environment if isinstance(environment, Environment) else None

    def status(self, spec: Spec) -> Status:
        environment, (evidence, caveat) = self.environment(spec), self.evidence(spec)
        source = self.source(spec)
        if isinstance(source, Checkout):
            wheel = f"only Python runs from the checkout, and the rest from {self.package} {environment.version}"
            caveat = "; ".join(filter(None, [caveat, wheel]))
        if not isinstance(environment, Environment):
            if self._is_too_old(environment.version):
                advice = f"releases before {self.oldest} are not supported; upgrade, or name {self.name}@{self.version}"
                return Status(False, environment.version, advice=advice)
            if not isinstance(source, Build):
                caveat = "; ".join(filter(None, [caveat, known_conflicts(self.package)]))
        elif not environment.installed:
            install = f"run `fuzz backends --install {Spec(self.name, spec.release)}`"
            return Status(False, environment.version, advice=missing_wheel(self.package) or install)
        return Status(True, (source or environment).version, evidence, caveat=caveat)

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        if not (environment := self.cached_release(spec)):
            return
        if not spec.release and (problem := missing_wheel(self.package)):  # another release may have more wheels
            raise BackendError(problem)
        environment.install(say)

    def releases(self) -> list[str]:
        return published(self.package, self.oldest)

    def launch(self, spec: Spec) -> Launch:
        cached = self.cached_release(spec)
        variables = {"PYTHONPATH": python_path(cached.folder), **self.variables} if cached else self.variables
        if isinstance(source := self.source(spec), Checkout):
            folder = source.library.root / ("" if self.layout.flat else self.layout.module)
            variables = {**variables, over_wheel.VARIABLE: f"{self.layout.module}{os.pathsep}{folder}"}
        inherits = not cached and not source and sys.modules.keys().isdisjoint(self.threaded_modules)
        command = python_worker(self.worker, python=source.python if isinstance(source, Build) else sys.executable)
        return Launch(command, tuple(variables.items()), lifetime=_LIFETIME, forks=True, inherits=inherits, shared=True)

    def stages(self, spec: Spec) -> Sequence[Stage]:
        environment = self.environment(spec)
        capture = Stage(CAPTURE, Phase.CAPTURE, "torch", environment.version_of("torch") or torch_version())
        return (capture, *self.own_stages(spec, environment))

    def interface(self, settings: Mapping[str, Any]) -> Interface:
        return export_interface(settings)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.exported.reproducer import script  # needs torch, which a declaration must not import

        return Program("python", script(fault, self))

    def _is_too_old(self, version: str) -> bool:
        """A build from source, such as 1.4.0a0, counts as its release."""
        return Version(Version(version).base_version) < Version(self.oldest)
