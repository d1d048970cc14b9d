"""The converter's own settings that can work around a fault. Standard library only."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.backends.interface import FIRST_STATE, FROM_MODULE
from fuzz.backends.protocol import FixCode, Launch, Option
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import Change, RemedyKind, Setting

_TO_FP16 = "add_fp16_cast"
#: Without these a program may evaluate well and yet not be what was asked for, or what Core ML loads: they make names
#: unique, make constants of the arguments that must be constant, and set the precision.
NEEDED_PASSES = ("dedup_op_and_var_names", "const_elimination", _TO_FP16)
_CAPTURES = {
    "trace": "program = torch.jit.trace(model, inputs)",
    "export": (
        "# dynamic_shapes: None for fixed shapes, else the dynamic axes, as in ({0: torch.export.Dim.AUTO},)\n"
        "program = torch.export.export(model, inputs, dynamic_shapes=..., strict=False).run_decompositions({})"
    ),
}
_NEW_STATE = '''def new_state(mlmodel):
    """Call this instead of `mlmodel.make_state()`, whose states start at zero. It needs macOS."""
    state = mlmodel.make_state()
    for name, values in stored_first_values(mlmodel).items():
        state.write_state(name, values)
    return state'''
_WRITE_THE_STATE = "Your app must write the states' first values, as the script's new_state() does."


def settings_to_try(spec: Spec, outcome: str, graph_pass: str, options: Mapping[str, Option]) -> list[Setting]:
    if outcome in (Outcome.OVERFLOW, Outcome.PRECISION) or (outcome == Outcome.VALUE and graph_pass == _TO_FP16):
        lines = "ct.convert(..., compute_precision=ct.precision.FLOAT32)"
        return [Setting(Change(RemedyKind.KEEP_FP32, "every op"), {"precision": "fp32"}, lines)]
    later = sorted(target for target in _available(options["target"]) if target > spec.options["target"])
    settings = []
    if later and outcome in (Outcome.ERROR, Outcome.UNSUPPORTED):  # an op set only gains ops and dtypes
        settings.append(_for_target(later[-1], milder=tuple(map(_for_target, later[:-1]))))
    others = [frontend for frontend in _available(options["frontend"]) if frontend != spec.options["frontend"]]
    return settings + list(map(_for_frontend, others))


def _available(option: Option) -> list[str]:
    """The choices that this release has."""
    return [choice for choice, weight in zip(option.choices, option.weights, strict=True) if weight]


def _for_target(target: str, milder: tuple[Setting, ...] = ()) -> Setting:
    lines = f"ct.convert(..., minimum_deployment_target=ct.target.{target})"
    return Setting(Change(RemedyKind.TARGET, target), {"target": target}, lines, milder)


def _for_frontend(frontend: str) -> Setting:
    lines = f"{_CAPTURES[frontend]}\nct.convert(program, ...)"
    return Setting(Change(RemedyKind.FRONTEND, frontend), {"frontend": frontend}, lines)


def combined(spec: Spec, options: Mapping[str, str]) -> Spec:
    """Adds a setting's options to the spec. Skipped passes accumulate, and the later of two targets wins."""
    skipped = [name for source in (spec.options, options) for name in source.get("skip", "").split("+") if name]
    joined = {"skip": "+".join(dict.fromkeys(skipped))} if skipped else {}
    return spec.with_options({**options, **joined, "target": max(spec.options["target"], options.get("target", ""))})


def ops_to_keep_in_fp32(spec: Spec, launch: Launch, script: Path) -> Iterator[Setting]:
    """Sets of ops to keep in fp32. The smallest is first; the next adds ops further from fp16's limit."""
    answer = script.with_suffix(".json")
    code = "import sys; sys.path.append(sys.argv[1]); "
    code += f"from {__package__}.ranges import write_ops; write_ops(*sys.argv[2:])"
    arguments = map(str, [Path(__file__).parents[3], script, spec.options["frontend"], answer])
    command = [launch.command[0], "-P", "-c", code, *arguments]
    subprocess.run(command, env=os.environ | dict(launch.environment), stdin=subprocess.DEVNULL, capture_output=True)
    lists = json.loads(answer.read_text(encoding="utf-8")) if answer.exists() else []
    for names in dict.fromkeys(tuple(kept) for kept in lists if kept):
        lines = (
            f"kept = {json.dumps(names)}  # the converter's names for them, which hold for this capture of this model\n"
            "precision = ct.transform.FP16ComputePrecision(op_selector=lambda op: op.name not in kept)\n"
            "ct.convert(..., compute_precision=precision)"
        )
        subject = "1 op" if len(names) == 1 else f"{len(names)} ops"
        yield Setting(Change(RemedyKind.KEEP_FP32, subject, names), {}, lines)


def code_for(spec: Spec, own: Mapping[str, str], changes: Sequence[Change]) -> FixCode:
    """`own` holds the options that match the user's arguments. Only options that differ from them are written."""
    options, values = spec.options, dict[str, str]()
    if options.get("format") and not own.get("format"):
        values["convert_to"] = json.dumps(options["format"])
    if not options.get("format") and options["target"] != own.get("target"):
        values["minimum_deployment_target"] = f"ct.target.{options['target']}"
    if not options.get("format") and options["precision"] != own.get("precision"):
        values["compute_precision"] = f"ct.precision.FLOAT{options['precision'].removeprefix('fp')}"
    if options.get("skip"):
        values["pass_pipeline"] = f"without_passes(arguments, {json.dumps(options['skip'].split('+'))})"
    kept = [name for change in changes if change.kind == RemedyKind.KEEP_FP32 for name in change.names]
    if kept and options["precision"] == "fp16":
        values["compute_precision"] = f"keeping_fp32(arguments, {json.dumps(kept)})"
    writes_states = FIRST_STATE in own or any(change.kind == RemedyKind.FIRST_STATE for change in changes)
    if writes_states:
        values[FIRST_STATE] = json.dumps(FROM_MODULE)
    lines = tuple(f'arguments["{key}"] = {value}' for key, value in values.items())
    modules = tuple(f"{__package__}.{name}" for name in ("arguments", "first_state", "converting"))
    code = FixCode(lines, f"convert_by_{options['frontend']}", modules, ".mlpackage", method=options["frontend"])
    return replace(code, functions=_NEW_STATE, caveat=_WRITE_THE_STATE) if writes_states else code
