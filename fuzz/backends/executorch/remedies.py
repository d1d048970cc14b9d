"""ExecuTorch's own settings as remedies, and the lines that apply them in a fix's script. Standard library only."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzz.backends.executorch import stages
from fuzz.backends.executorch.arguments import COMPILE_CONFIG, CONFIG
from fuzz.backends.executorch.delegates import FP16, FP32, PRECISION
from fuzz.backends.fix_code import listed
from fuzz.backends.interface import FIRST_STATE, OFF
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import Change, RemedyKind, Setting

FIRST_STATE_LINES = (
    "from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass\n"
    'keep_values = InitializedMutableBufferPass(["b_"])  # export starts the name of each buffer with "b_"\n'
    "edge.to_executorch(ExecutorchBackendConfig(passes=[keep_values]))"
)
_IN_FP32 = Setting(
    Change(RemedyKind.KEEP_FP32, "the Core ML delegate"),
    {PRECISION: FP32},
    "CoreMLPartitioner(compile_specs=CoreMLBackend.generate_compile_specs(compute_precision=ct.precision.FLOAT32))",
)
IR_CHECK = "ir_check"
_NO_IR_CHECK = Setting(
    Change(RemedyKind.NO_IR_CHECK, "Core ATen"),
    {IR_CHECK: OFF},
    "to_edge_transform_and_lower(program, ..., compile_config=EdgeCompileConfig(_check_ir_validity=False))",
)
_PARTITIONERS = {stages.XNNPACK: "[XnnpackPartitioner()]", stages.COREML: "[CoreMLPartitioner()]"}
UNDELEGATE = "undelegate"
_MOST_UNDELEGATED = 4  # ops that are tried one at a time


def undelegating(ops: Sequence[str]) -> list[Setting]:
    """Leaves a failing case's ops to the portable kernels: one of them if that is enough, and else all."""

    def setting(names: Sequence[str]) -> Setting:
        op = 'config.target_name.partition(".")[0].removesuffix("_copy")'
        configs = f"[config for config in ALL_PARTITIONER_CONFIGS if {op} not in {listed(names)}]"
        lines = "from executorch.backends.xnnpack.partition.config import ALL_PARTITIONER_CONFIGS\n"
        lines += f"XnnpackPartitioner({configs})"
        return Setting(
            Change(RemedyKind.UNDELEGATE, " and ".join(names), tuple(names)), {UNDELEGATE: "+".join(names)}, lines
        )

    each = tuple(setting([op]) for op in ops[:_MOST_UNDELEGATED]) if len(ops) > 1 else ()
    return [replace(setting(ops), milder=each)] if ops else []


def settings_to_try(options: Mapping[str, str], outcome: str) -> list[Setting]:
    delegate = options["delegate"]
    any_op = [_NO_IR_CHECK] if outcome == Outcome.UNSUPPORTED and IR_CHECK not in options else []
    if delegate == stages.PORTABLE:
        return any_op
    in_fp32 = [_IN_FP32] if options.get(PRECISION) == FP16 else []
    if in_fp32 and outcome in (Outcome.OVERFLOW, Outcome.PRECISION):
        return in_fp32
    lines = "to_edge_transform_and_lower(program)  # with no partitioner"
    without = Setting(Change(RemedyKind.NO_DELEGATE, delegate), {"delegate": stages.PORTABLE, PRECISION: ""}, lines)
    return [*in_fp32, *any_op, without]


def argument_lines(options: Mapping[str, str], own: Mapping[str, str]) -> tuple[str, ...]:
    """Statements that change the user's arguments, which give the options `own`, so that they give `options`."""
    lines = []
    if options["delegate"] != own.get("delegate"):
        lines.append(f'arguments["partitioner"] = {_PARTITIONERS.get(options["delegate"], "[]")}')
    if options["delegate"] == stages.COREML and (precision := options.get(PRECISION, FP32)) != own.get(PRECISION, FP16):
        lines.append(f'arguments["partitioner"] = in_precision(arguments["partitioner"], "{precision}")')
    if UNDELEGATE in options:
        ops = listed(options[UNDELEGATE].split("+"))
        lines.append(f'arguments["partitioner"] = without_ops(arguments["partitioner"], {ops})')
    if IR_CHECK in options:
        lines.append(f'arguments["{COMPILE_CONFIG}"] = without_ir_check(arguments.get("{COMPILE_CONFIG}"))')
    if FIRST_STATE in options:
        lines.append(f'arguments["{CONFIG}"] = with_first_values(arguments.get("{CONFIG}"))')
    return tuple(lines)
