"""ExecuTorch: its delegates, and what each can be given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from packaging.version import Version

from fuzz.backends.executorch import stages
from fuzz.backends.executorch.delegates import FP16, FP32, PRECISION, USERS_ONLY
from fuzz.backends.executorch.fix_script import code_for
from fuzz.backends.executorch.interface import interface_of
from fuzz.backends.executorch.profiles import PROFILES
from fuzz.backends.executorch.remedies import IR_CHECK, UNDELEGATE, settings_to_try, undelegating
from fuzz.backends.executorch.rules import RULES
from fuzz.backends.executorch.script import script_part
from fuzz.backends.exported.backend import ExportedBackend
from fuzz.backends.exported.checkout import Build, Layout
from fuzz.backends.fix_code import FixCode
from fuzz.backends.interface import FIRST_STATE, FROM_MODULE, OFF, OWN, SETTINGS, Interface
from fuzz.backends.protocol import FORMAT_3, Ability, Arithmetic, Fault, Option, Phase, Stage
from fuzz.backends.quantising import QUANTISE, quantise_option, scheme_in, to_quantise
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence
from fuzz.case.profile import Profile
from fuzz.case.remedy import Change, Setting
from fuzz.environments.installed import Release

#: A run has one kind of evidence, so it takes the Core ML delegate only when told to.
_DELEGATES = {stages.PORTABLE: 3, stages.XNNPACK: 2, stages.COREML: 0} | dict.fromkeys(USERS_ONLY, 0)
_QUANTISE = quantise_option(lambda options: 0.3 if options["delegate"] == stages.XNNPACK else 0)
_SAME_CONVERSION = "coreml:frontend=export,precision=fp32,target=iOS17"
#: The repository's root is the package.
_SOURCES = tuple("version.txt backends codegen devtools exir export extension kernels runtime schema".split())
_NATIVE_ABILITIES = (Ability.STATE, Ability.COMPLEX, Ability.CONTROL_FLOW)


class ExecuTorch(ExportedBackend):
    name = "executorch"
    summary = "ExecuTorch, through torch.export: its portable kernels, XNNPACK, or its Core ML delegate"
    package, version, oldest = "executorch", "1.6.0", "1.4.0"
    layout = Layout("executorch", "version.txt", _SOURCES)
    worker = "fuzz.backends.executorch.worker:Lowerer"
    imports = ("executorch.runtime", "executorch.exir", "executorch.backends.xnnpack.partition.xnnpack_partitioner")
    variables: Mapping[str, str] = {"TQDM_DISABLE": "1"}
    package_suffix = ".pte"
    rules = RULES

    def options(self, spec: Spec) -> Mapping[str, Option]:
        return {
            "delegate": Option(tuple(_DELEGATES), tuple(_DELEGATES.values()), selects_code=True),
            PRECISION: Option(("", FP16, FP32)),  # of the Core ML delegate
            QUANTISE: _QUANTISE,
            FIRST_STATE: Option(("", FROM_MODULE)),
            IR_CHECK: Option(("", OFF)),
            UNDELEGATE: Option(()),  # ops that XNNPACK leaves to the portable kernels, joined by +
            SETTINGS: Option(("", OWN)),
            **super().options(spec),
        }

    def model_options(self, spec: Spec, settings: Mapping[str, str]) -> list[dict[str, str]]:
        """Unless the user has a partitioner for Core ML, theirs would be `CoreMLPartitioner()`, which uses fp16."""
        is_ours = spec.options.get("delegate") == stages.COREML and "CoreML" not in settings.get("partitioner", "")
        return [{PRECISION: FP16} if is_ours else {}]

    def interface(self, settings: Mapping[str, Any]) -> Interface:
        return interface_of(settings)

    def pins(self, version: Version) -> tuple[str, ...]:
        return ("numpy<2.3",)  # for coremltools

    def evidence(self, spec: Spec) -> tuple[str, str]:
        if spec.options["delegate"] == stages.COREML:
            precision = spec.options.get(PRECISION, FP32)
            return Evidence.INTERPRETER, f"values are from our evaluator of each Core ML partition, in {precision}"
        return Evidence.NATIVE, ""

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        native = () if spec.options.get("delegate") == stages.COREML else _NATIVE_ABILITIES
        return frozenset({Ability.CALLS, *FORMAT_3, *native})

    def own_stages(self, spec: Spec, environment: Release | Build) -> Sequence[Stage]:
        converter = environment.version_of("coremltools")
        return (
            Stage(QUANTISE, Phase.COMPRESS, self.package, environment.version),
            Stage(stages.LOWER, Phase.LOWER, self.package, environment.version),
            Stage(stages.PORTABLE, Phase.RUN, self.package, environment.version),
            Stage(stages.XNNPACK, Phase.RUN, self.package, environment.version, apart=True),
            Stage(stages.COREML, Phase.LOWER, "coremltools", converter, apart=True, shared_with=_SAME_CONVERSION),
        )

    def profile(self, spec: Spec) -> Profile:
        profile = PROFILES.get(spec.options["delegate"], PROFILES[stages.PORTABLE])
        return to_quantise(profile, scheme) if (scheme := scheme_in(spec.options)) else profile

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        if spec.options["delegate"] != stages.COREML:
            return Arithmetic.of_own_dtypes(case)
        return Arithmetic("float16" if spec.options.get(PRECISION) == FP16 else "float32", int_bits=32)

    def script_part(self, fault: Fault) -> str:
        return script_part(fault)

    def remedies(self, spec: Spec, outcome: str, graph_pass: str) -> list[Setting]:
        return settings_to_try(spec.options, outcome)

    def fix_code(self, spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode:
        return code_for(spec.options, own, self.package_suffix)

    def op_remedies(self, spec: Spec, ops: Callable[[], Sequence[str]]) -> list[Setting]:
        return undelegating(ops()) if spec.options["delegate"] == stages.XNNPACK else []

    def with_setting(self, spec: Spec, options: Mapping[str, str]) -> Spec:
        names = [name for given in (spec.options, options) for name in given.get(UNDELEGATE, "").split("+") if name]
        return spec.with_options({**options, UNDELEGATE: "+".join(dict.fromkeys(names))})
