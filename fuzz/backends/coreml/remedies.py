"""The converter's own settings that can get round a fault. Standard library only."""

from collections.abc import Mapping

from fuzz.backends.protocol import Option
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.case.remedy import Change, RemedyKind, Setting

#: Without these a program may evaluate well and yet not be what was asked for, or what Core ML loads: they make names
#: unique, make constants of the arguments that must be constant, and set the precision.
NEEDED_PASSES = ("dedup_op_and_var_names", "const_elimination", "add_fp16_cast")
_CAPTURES = {
    "trace": "program = torch.jit.trace(model, inputs)",
    "export": "program = torch.export.export(model, inputs).run_decompositions({})",
}


def settings_to_try(spec: Spec, outcome: str, options: Mapping[str, Option]) -> list[Setting]:
    later = sorted(each for each in _available(options["target"]) if each > spec.options["target"])
    settings = []
    if later and outcome in (Outcome.ERROR, Outcome.UNSUPPORTED):  # an op set only gains ops and dtypes
        settings.append(_for_target(later[-1], milder=tuple(map(_for_target, later[:-1]))))
    others = [each for each in _available(options["frontend"]) if each != spec.options["frontend"]]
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
