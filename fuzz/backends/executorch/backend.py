"""ExecuTorch: its delegates, and what each can be given."""

from collections.abc import Mapping, Sequence

from packaging.version import Version

from fuzz.backends.executorch import stages
from fuzz.backends.executorch.profiles import PROFILES
from fuzz.backends.executorch.rules import RULES
from fuzz.backends.executorch.script import script_part
from fuzz.backends.exported.backend import ExportedBackend
from fuzz.backends.protocol import Ability, Arithmetic, Fault, FixCode, Option, Phase, Stage
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence
from fuzz.case.profile import Profile
from fuzz.case.remedy import Change, RemedyKind, Setting
from fuzz.environments.installed import Release

#: A run has one kind of evidence, so it takes the Core ML delegate only when told to.
_DELEGATES = {stages.PORTABLE: 3, stages.XNNPACK: 2, stages.COREML: 0}
_SAME_CONVERSION = "coreml:frontend=export,precision=fp32,target=iOS17"


class ExecuTorch(ExportedBackend):
    name = "executorch"
    summary = "ExecuTorch, through torch.export: its portable kernels, XNNPACK, or its Core ML delegate"
    package, version, oldest = "executorch", "1.6.0", "1.4.0"
    worker = "fuzz.backends.executorch.worker:Lowerer"
    imports = ("executorch.runtime", "executorch.exir", "executorch.backends.xnnpack.partition.xnnpack_partitioner")
    variables: Mapping[str, str] = {"TQDM_DISABLE": "1"}
    package_suffix = ".pte"
    rules = RULES

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return {"delegate": Option(tuple(_DELEGATES), tuple(_DELEGATES.values()), selects_code=True)}

    def pins(self, version: Version) -> tuple[str, ...]:
        return (*super().pins(version), "numpy<2.3")  # for coremltools

    def undeclared_requirements(self, version: Version) -> Mapping[str, str]:
        return {"torch<2.14": "its native code is built for torch 2.13"} if version.release < (1, 5) else {}

    def evidence(self, spec: Spec) -> tuple[str, str]:
        if spec.options["delegate"] == stages.COREML:
            return Evidence.INTERPRETER, "values are from our evaluator of each Core ML partition, in fp32"
        return Evidence.NATIVE, ""

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        native = {Ability.STATE, Ability.COMPLEX} if spec.options.get("delegate") != stages.COREML else set()
        return frozenset({Ability.CALLS, *native})

    def own_stages(self, spec: Spec, environment: Release) -> Sequence[Stage]:
        converter = environment.version_of("coremltools")
        return (
            Stage(stages.LOWER, Phase.LOWER, self.package, environment.version),
            Stage(stages.PORTABLE, Phase.RUN, self.package, environment.version),
            Stage(stages.XNNPACK, Phase.RUN, self.package, environment.version, apart=True),
            Stage(stages.COREML, Phase.LOWER, "coremltools", converter, apart=True, shared_with=_SAME_CONVERSION),
        )

    def profile(self, spec: Spec) -> Profile:
        return PROFILES[spec.options["delegate"]]

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        return Arithmetic(int_bits=32 if spec.options["delegate"] == stages.COREML else 64)

    def script_part(self, fault: Fault) -> str:
        return script_part(fault)

    def remedies(self, spec: Spec, outcome: str, graph_pass: str) -> list[Setting]:
        if spec.options["delegate"] == stages.PORTABLE:
            return []
        lines = "to_edge_transform_and_lower(program)  # with no partitioner"
        return [Setting(Change(RemedyKind.NO_DELEGATE, spec.options["delegate"]), {"delegate": stages.PORTABLE}, lines)]

    def fix_code(self, spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode:
        modules = ("fuzz.backends.exported.converting", f"{__package__}.converting")
        choice = f'arguments["delegate"] = "{spec.options["delegate"]}"'
        return FixCode((choice,), "convert_to_executorch", modules, self.package_suffix)
