"""Core AI: what it can express, and what it does differently by design."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzz.backends.coreai import stages
from fuzz.backends.coreai.rules import CODE, RULES
from fuzz.backends.exported.backend import PROFILE, ExportedBackend
from fuzz.backends.exported.checkout import Build, Layout
from fuzz.backends.exported.fix_script import export_code
from fuzz.backends.fix_code import Built, FixCode
from fuzz.backends.protocol import FORMAT_3, Ability, Arithmetic, Convention, Difference, Fault, Phase, Stage
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.case.profile import Profile
from fuzz.case.remedy import Change
from fuzz.environments.installed import Release

NARROWED = {"int64": "int32", "float64": "float32", "complex128": "complex64"}
_CORE = "coreai-core"
_SCRIPT = """
import asyncio
import copy
import tempfile
from pathlib import Path

from coreai.runtime import NDArray
from coreai_torch import TorchConverter, get_decomp_table


def run(program, calls):
    program = program.run_decompositions(get_decomp_table())
    converted = TorchConverter().add_exported_program(program).to_coreai()
    if hasattr(converted, "optimize"):  # before coreai-torch 0.4.3
        converted.optimize()
    signature = program.graph_signature

    def given(tensor):
        narrowed = {torch.int64: torch.int32, torch.float64: torch.float32}
        return NDArray(copy.deepcopy(tensor).to(narrowed.get(tensor.dtype, tensor.dtype)).numpy())  # keeps its strides

    async def call_model(folder):
        async with converted.save_asset(Path(folder) / "model.aimodel").executable() as model:
            function, held = model.load_function("main"), dict(program.named_buffers())
            kept = function.desc.state_names
            buffers = {name: buffer for name, buffer in signature.inputs_to_buffers.items() if name in kept}
            fed = {name: given(held[buffer]) for name, buffer in buffers.items()}
            for call in calls:
                fed.update(zip(signature.user_inputs, map(given, call)))
                states = {name: fed[name] for name in kept}
                results = await function({name: fed[name] for name in function.desc.input_names}, states)
            names = dict(zip(dict.fromkeys(signature.user_outputs), function.desc.output_names))
            outputs = [torch.tensor(results[names[out]].numpy()) for out in signature.user_outputs if out in names]
            return outputs, {buffer: torch.tensor(fed[name].numpy()) for name, buffer in buffers.items()}

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(call_model(folder))
"""


def _narrowed(difference: Difference) -> bool:
    return NARROWED.get(difference.expected.dtype) == difference.actual.dtype


class CoreAI(ExportedBackend):
    name = "coreai"
    summary = "Apple's coreai-torch, through torch.export, on the interpreter in its wheel"
    package, version, oldest = "coreai-torch", "0.4.3", "0.4.0"
    layout = Layout("coreai_torch", "coreai_torch/__version__.py")
    worker = "fuzz.backends.coreai.worker:CoreAIWorker"
    imports = ("coreai.runtime", "coreai_torch", "torch._dynamo")
    threaded_modules = ("coreai",)
    variables: Mapping[str, str] = {"USE_LOCAL_COREAI": "1"}  # else macOS 27 would run it, and the evidence be wrong
    package_suffix = ".aimodel"
    rules = RULES
    code = CODE
    conventions = (
        Convention(Outcome.DTYPE, "64-bit types narrow", "coreai_torch/_utils.py, _NARROW_TORCH_DTYPE", _narrowed),
    )

    def evidence(self, spec: Spec) -> tuple[str, str]:
        return Evidence.VENDOR_INTERPRETER, "values are from Apple's own interpreter, not from a device"

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        return frozenset({Ability.CALLS, Ability.STATE, Ability.COMPLEX, Ability.CONTROL_FLOW, *FORMAT_3})

    def own_stages(self, spec: Spec, environment: Release | Build) -> Sequence[Stage]:
        return (
            Stage(stages.CONVERT, Phase.LOWER, self.package, environment.version),
            Stage(stages.COMPILE, Phase.OPTIMISE, _CORE, environment.version_of(_CORE)),
            Stage(stages.RUN, Phase.RUN, _CORE, environment.version_of(_CORE)),
        )

    def profile(self, spec: Spec) -> Profile:
        return PROFILE

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        return Arithmetic(int_bits=32)

    def result_dtype(self, dtype: str) -> str:
        return NARROWED.get(dtype, dtype)

    def script_part(self, fault: Fault) -> str:
        return _SCRIPT

    def fix_code(self, spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode:
        def lowering(_: Built) -> list[str]:
            return ["return converted_program(program.run_decompositions(get_decomp_table()))"]

        return replace(
            export_code(spec.options, lowering, self.package_suffix, tensors_only=True),
            modules=(f"{__package__}.converting",),
            imports={"get_decomp_table": "from coreai_torch import get_decomp_table"},
            save=lambda _: ["convert().save_asset(Path({}))"],
        )
