"""The converter's own settings that can work around a fault. Standard library only."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fuzz.backends.fix_code import listed
from fuzz.backends.protocol import Launch, Option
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
_MOST_NAMED = 3  # modules in a sentence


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


def ops_to_keep_in_fp32(launch: Launch, script: Path, min_snr: float) -> Iterator[Setting]:
    """Sets of ops to keep in fp32. The smallest is first, and each further one has a wider margin."""
    answer = script.with_suffix(".json")
    code = "import sys; sys.path.append(sys.argv[1]); "
    code += f"from {__package__}.ranges import write_ops; write_ops(*sys.argv[2:])"
    arguments = map(str, [Path(__file__).parents[3], script, min_snr, answer])
    command = [launch.command[0], "-P", "-c", code, *arguments]
    subprocess.run(command, env=os.environ | dict(launch.environment), stdin=subprocess.DEVNULL, capture_output=True)
    lists = json.loads(answer.read_text(encoding="utf-8")) if answer.exists() else []
    for names in dict.fromkeys(tuple(kept) for kept in lists if kept):
        code = f"ct.convert(..., compute_precision=keeping_fp32({{}}, {listed(names)}))"
        code = f"# The script of --fix defines keeping_fp32.\n{code}"
        yield Setting(Change(RemedyKind.KEEP_FP32, _in_words(names), names), {}, code)


def _in_words(patterns: Sequence[str]) -> str:
    """Such as "mul and cos of rotary, and add of layers.*"."""
    by_module: dict[str, list[str]] = {}
    for module, _, op in (pattern.rpartition(":") for pattern in patterns):
        by_module.setdefault(module or "the model's own forward", []).append(op)
    named = [f"{', '.join(ops)} of {module}" for module, ops in by_module.items()]
    more = "; and ops of other modules" if len(named) > _MOST_NAMED else ""
    return "; ".join(named[:_MOST_NAMED]) + more
