"""Core ML: what it can express, and what it does differently by design. Sources are under coremltools/converters/."""

import platform
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from fuzz.backends.coreml import checkout, remedies, stages
from fuzz.backends.coreml.fix_script import code_for
from fuzz.backends.coreml.interface import interface_of
from fuzz.backends.coreml.pictures import IMAGE, picture_in
from fuzz.backends.coreml.releases import OLDEST, PACKAGE, source_of
from fuzz.backends.coreml.rules import CODE, RULES
from fuzz.backends.coreml.schemes import COMPRESS
from fuzz.backends.coreml.targets import INPUT_DTYPES, LATER_INPUT_DTYPES, WITHOUT_STATE, loadable_targets
from fuzz.backends.fix_code import FixCode
from fuzz.backends.interface import EXPORT, FIRST_STATE, FROM_MODULE, TRACE, Interface
from fuzz.backends.library import Library
from fuzz.backends.protocol import (
    FORMAT_3,
    Ability,
    Arithmetic,
    Backend,
    Convention,
    Difference,
    Fault,
    Launch,
    Option,
    Phase,
    Program,
    Stage,
    Status,
    python_worker,
)
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.dtypes import kind
from fuzz.case.model import USER_MODEL, Case
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.case.profile import Profile
from fuzz.case.remedy import Change, Setting
from fuzz.environments.overlay import python_path
from fuzz.environments.python import Environment, installed_version, missing_trace, published
from fuzz.environments.wheels import missing_wheel

#: Each deployment target, with the release that brought it and how often `run` picks it.
_TARGETS = {"iOS17": ("7.0", 8), "iOS15": ("7.0", 2), "iOS16": ("7.0", 2), "iOS18": ("8.0", 3), "iOS26": ("9.0", 1)}
_LIFETIME = 300  # conversions; every one leaves symbols and caches behind that slow the next
_PLAIN = Profile(max_rank=5, scalar_inputs=False, patterns=0.55, max_steps=14, spare=0.08)
#: Degenerate inputs are rare here, just enough to notice a new fault, because nobody ships them.
_REALISTIC = replace(
    _PLAIN,
    flexible=0.24,
    constants=0.12,
    complex=0.06,
    wide=0.02,
    extreme=0.06,
    empty=0.004,
    special=0.01,
    layouts=0.03,
    channels_last=0.01,
    names=0.02,
    modules=0.04,
    pack=24,
    further_inputs=0.5,
    candidates=2,
)


def _narrowed(difference: Difference) -> bool:
    expected, actual = difference.expected.dtype, difference.actual.dtype
    if expected == "float16" and _keeps_half(difference):
        return False
    return (kind(expected), actual) in {("int", "int32"), ("float", "float32")}


def _keeps_half(difference: Difference) -> bool:
    """From iOS 16, a user's fp32 conversion returns the fp16 that an op asks for. It may widen inputs and weights."""
    case, options = difference.case, difference.options
    has_half_outputs = options["precision"] == "fp32" and options["target"] != "iOS15" and not options.get("format")
    is_given_half = any(tensor.dtype == "float16" for tensor in case.tensors.values())
    return case.origin == USER_MODEL and has_half_outputs and not is_given_half


def _bool_as_float(difference: Difference) -> bool:
    return difference.expected.dtype == "bool" and kind(difference.actual.dtype) == "float"


def _half_output(difference: Difference) -> bool:
    half = difference.options["precision"] == "fp16" or difference.name in difference.case.states
    return half and kind(difference.expected.dtype) == "float" and difference.actual.dtype == "float16"


CONVENTIONS = (
    Convention(Outcome.DTYPE, "integers become int32, floats float32", "mil/frontend/torch/converter.py", _narrowed),
    Convention(Outcome.DTYPE, "bool outputs become floats", "adjust_io_to_supported_types.py", _bool_as_float),
    Convention(Outcome.DTYPE, "fp16 models have fp16 outputs", "_converters_entry.py", _half_output),
)


class CoreML(Backend):
    name = "coreml"
    summary = "coremltools' converter, through torch.jit.trace and torch.export"
    takes_models = True
    capture_option = "frontend"
    package_suffix = ".mlpackage"
    rules = RULES
    code = CODE
    conventions = CONVENTIONS

    def options(self, spec: Spec) -> Mapping[str, Option]:
        version = Version(source_of(spec.release).version)
        if spec.options.get(FIRST_STATE) not in (None, "", FROM_MODULE):
            raise BackendError(
                f'{self.name}: {FIRST_STATE} cannot be "{spec.options[FIRST_STATE]}", only "{FROM_MODULE}"'
            )
        loadable = loadable_targets()
        weights = tuple(
            weight if version >= Version(since) and name in loadable else 0
            for name, (since, weight) in _TARGETS.items()
        )
        # The weights favour trace, which is five times as fast as export, and fp32, since fp16 hides small errors.
        frontends = {EXPORT: 1, TRACE: 0} if missing_trace() else {TRACE: 6, EXPORT: 1 if version.major >= 8 else 0}
        return {
            "frontend": Option(tuple(frontends), tuple(frontends.values()), selects_code=True),
            "precision": Option(("fp32", "fp16"), (7, 1)),
            "target": Option(tuple(_TARGETS), weights),
            # `neuralnetwork` instead of an ML program. That format has no target or precision.
            "format": Option((), checks_less=True),
            FIRST_STATE: Option(()),  # `FROM_MODULE`, for a model whose app writes each state's first values
            "skip": Option(()),  # graph passes to leave out, joined by +
            "compress": Option((), grammar=COMPRESS if version.major >= 8 else replace(COMPRESS, draw=lambda *_: [])),
            "image": Option((), grammar=IMAGE),
        }

    def status(self, spec: Spec) -> Status:
        source = source_of(spec.release)
        if source.environment and not source.environment.installed:
            install = f"run `fuzz backends --install {Spec(self.name, spec.release)}`"
            return Status(False, source.version, advice=missing_wheel(PACKAGE) or install)
        if source.lacks_wheel:
            advice = "this coremltools has no native libraries; reinstall it from its wheel, on Python 3.11 to 3.13"
            return Status(False, source.version, advice=missing_wheel(PACKAGE) or advice)
        no_trace = missing_trace() and f"{missing_trace()}, so only `{self.name}:frontend={EXPORT}` runs"
        if no_trace and spec.options["frontend"] == TRACE:
            return Status(False, source.version, advice=no_trace)
        evidence = Evidence.RUNTIME if sys.platform == "darwin" else Evidence.INTERPRETER
        return Status(True, source.version, evidence, no_trace, source.conflicts)

    def abilities(self, spec: Spec) -> frozenset[Ability]:
        return frozenset({Ability.CALLS, Ability.STATE, Ability.COMPLEX_INSIDE, Ability.CONTROL_FLOW, *FORMAT_3})

    def stages(self, spec: Spec) -> Sequence[Stage]:
        version = source_of(spec.release).version
        runtime = ("Core ML", platform.mac_ver()[0]) if sys.platform == "darwin" else (PACKAGE, version)
        return (
            Stage(stages.CAPTURE, Phase.CAPTURE, "torch", (installed_version("torch") or "").partition("+")[0]),
            Stage(stages.CONVERT, Phase.LOWER, PACKAGE, version),
            Stage(stages.OPTIMISE, Phase.OPTIMISE, PACKAGE, version),
            Stage(stages.COMPRESS, Phase.COMPRESS, PACKAGE, version),
            Stage(stages.PREDICT, Phase.RUN, *runtime),
        )

    def install(self, spec: Spec, say: Callable[[str], None]) -> None:
        if environment := source_of(spec.release).environment:
            environment.install(say)

    def cached_release(self, spec: Spec) -> Environment | None:
        return source_of(spec.release).environment

    def library(self, spec: Spec) -> Library:
        return source_of(spec.release).library

    def tested_torch(self, spec: Spec) -> str | None:
        return source_of(spec.release).tested_torch

    def releases(self) -> list[str]:
        return published(PACKAGE, OLDEST)

    def launch(self, spec: Spec) -> Launch:
        source = source_of(spec.release)
        variables = {"TQDM_DISABLE": "1"}
        if source.environment:
            variables["PYTHONPATH"] = python_path(source.environment.folder)
        if source.checkout:
            variables[checkout.VARIABLE] = str(source.checkout)
        command = python_worker("fuzz.backends.coreml.start:Converter", spec.options["frontend"], python=source.python)
        is_our_own = not source.environment and not source.checkout
        environment = tuple(variables.items())
        return Launch(command, environment, lifetime=_LIFETIME, forks=True, inherits=is_our_own, shared=True)

    def profile(self, spec: Spec) -> Profile:
        target, picture = spec.options.get("target", "iOS17"), picture_in(spec.options)
        if "compress" in spec.options or picture:
            return replace(_PLAIN, weights=not picture, picture=picture.shape if picture else ())
        state = 0.0 if target in WITHOUT_STATE else 0.2
        dtypes = (*INPUT_DTYPES, *(dtype for dtype, since in LATER_INPUT_DTYPES.items() if target >= since))
        half = 0.0 if target == "iOS15" else 0.06
        profile = replace(_REALISTIC, state=state, half=half, all_dtypes=dtypes)
        if spec.options.get("frontend") == TRACE:
            return replace(profile, packed_sequences=0.01, control_flow=0.02)
        return replace(profile, control_flow=0.004)  # enough to notice a release that converts `torch.cond`

    def arithmetic(self, case: Case, spec: Spec) -> Arithmetic:
        half = spec.options["precision"] == "fp16" or (case.origin != USER_MODEL and bool(case.states))
        return Arithmetic("float16" if half else "float32", int_bits=32)

    def reproducer(self, fault: Fault) -> Program:
        from fuzz.backends.coreml.reproducer import script  # needs torch, which a declaration must not import

        return Program("python", script(fault))

    def suite_test(self, fault: Fault) -> Program | None:
        from fuzz.backends.coreml.regression.suite import suite_test  # needs torch too

        return Program("python", text) if (text := suite_test(fault)) else None

    def without_pass(self, spec: Spec, graph_pass: str) -> tuple[Spec, str]:
        lines = (
            "pipeline = ct.PassPipeline.DEFAULT\n"
            f'pipeline.remove_passes({{"common::{graph_pass}"}})\n'
            "ct.convert(..., pass_pipeline=pipeline)"
        )
        return spec.with_options({"skip": "+".join(filter(None, [spec.options.get("skip"), graph_pass]))}), lines

    def remedies(self, spec: Spec, outcome: str, graph_pass: str) -> list[Setting]:
        skipping = super().remedies(spec, outcome, "" if graph_pass in remedies.NEEDED_PASSES else graph_pass)
        return skipping + remedies.settings_to_try(spec, outcome, graph_pass, self.options(spec))

    def with_setting(self, spec: Spec, options: Mapping[str, str]) -> Spec:
        return remedies.combined(spec, options)

    def range_remedies(self, spec: Spec, script: Path, min_snr: float) -> Iterable[Setting]:
        return remedies.ops_to_keep_in_fp32(self.launch(spec), script, min_snr)

    def fix_code(self, spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode:
        return code_for(spec, own, changes)

    def reads_package(self, path: str) -> bool:
        return Path(path).suffix in (self.package_suffix, ".mlmodel")

    def model_options(self, spec: Spec, settings: Mapping[str, str]) -> list[dict[str, str]]:
        return [{"frontend": frontend} for frontend in ([EXPORT] if missing_trace() else [TRACE, EXPORT])]

    def interface(self, settings: Mapping[str, Any]) -> Interface:
        return interface_of(settings)
