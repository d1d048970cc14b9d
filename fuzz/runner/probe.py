"""One case of a campaign: generate it, steer it, run it, and set aside what is already known."""

import functools
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fuzz.backends.registry import complete, find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.knowledge import Knowledge
from fuzz.campaign.reports import Hit, Probed
from fuzz.campaign.steering import FINE, chance_to_cut, is_one_steps_fault
from fuzz.case.document import to_line
from fuzz.case.model import Case, CaseError
from fuzz.case.profile import Profile
from fuzz.case.resize import second_size
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.run import Run, run_case
from fuzz.oracle.trigger import step_triggers
from fuzz.oracle.verdict import SILENT
from fuzz.reducer.edits import without_steps
from fuzz.sources.draw import NothingToGenerate, ops_named
from fuzz.sources.generated.stream import generate_case
from fuzz.sources.generated.table import OPS

_MOST_KNOWN = 4  # known faults that are looked past in one case
_known: dict[str, Knowledge] = {}


@dataclass(frozen=True)
class _Running:
    case: Case
    eager: Run

    @functools.cached_property
    def triggers(self) -> list[str]:
        return step_triggers(self.case, self.eager)

    def without(self, places: set[int]) -> "_Running | None":
        """None if nothing valid is left."""
        rest = without_steps(self.case, self.eager, places)
        if rest is None:
            return None
        try:
            run_case(other) if (other := second_size(rest)) else None
            smaller = _Running(rest, run_case(rest))
        except CaseError:
            return None
        return None if any(smaller.eager.values[name]._version for name in rest.tensors) else smaller


def learn(examiner: Examiner, spec: Spec, knowledge: Knowledge) -> None:
    _known[str(spec)] = knowledge


def probe(examiner: Examiner, given: Spec, seed: int, index: int, ops: tuple[str, ...]) -> Probed:
    """`given` has only the options that the user fixed."""
    spec = varied(given, seed, index)
    return probe_case(
        examiner, generate_case(seed, index, profile_of(spec, ops)), spec, _known[str(given)], f"{seed}/{index}"
    )


def probe_case(examiner: Examiner, case: Case, spec: Spec, knowledge: Knowledge, salt: str) -> Probed:
    running: _Running | None = _steered(_Running(case, run_case(case)), spec, knowledge.avoid, random.Random(salt))
    examiner.unstable, first, known, blamed = None, None, [], []
    while running is not None:
        verdict = examiner.diagnosed(running.case, spec, running.eager)
        first = first or Probed(verdict.outcome, verdict.detail, verdict.values_checked)
        keys = steering_keys(running.case, running.eager, running.triggers, spec)
        if not verdict.is_finding():
            if verdict.outcome in ("agree", "precision"):
                first = replace(first, passed=keys, agreed_ops=[step.name for step in running.case.steps])
            break
        explained = knowledge.explain(verdict.symptom, running.triggers)
        if explained is None:
            first = replace(first, hit=Hit(running.case, spec, verdict.symptom, running.triggers))
            break
        known.append((explained[0], verdict.outcome))
        if is_one_steps_fault(knowledge.by_symptom[verdict.symptom][explained[0]]):
            blamed.append(keys[explained[1]])
        # Every silent fault looks alike, so a second one could hide behind the first.
        running = running.without({explained[1]}) if verdict.outcome in SILENT and len(known) < _MOST_KNOWN else None
    assert first is not None
    return replace(first, known=known, blamed=blamed, unstable=examiner.unstable)


def _steered(running: _Running, spec: Spec, chances: Mapping[str, float], source: random.Random) -> _Running:
    if not chances:
        return running
    keys = steering_keys(running.case, running.eager, running.triggers, spec)
    cut = {place for place, key in enumerate(keys) if source.random() < chance_to_cut(chances, key)}
    return (running.without(cut) if cut else None) or running


def steering_keys(case: Case, eager: Run, triggers: Sequence[str], spec: Spec) -> list[str]:
    options = find_backend(spec.name).options(spec)
    context = [spec.options[key] for key, option in options.items() if option.selects_code] + ["grad"] * bool(
        case.tracked
    )
    constants, keys = case.constants, []
    for step, trigger in zip(case.steps, triggers, strict=True):
        operands = [
            f"{len(eager.types[name].shape)}{'c' * (name in constants)}"
            for name in step.operands
            if name in eager.types
        ]
        keys.append(f"{' '.join([*context, trigger])}{FINE}{' '.join([step.op.rpartition('.')[2], *operands[:2]])}")
    return keys


def varied(given: Spec, seed: int, index: int) -> Spec:
    source = random.Random(f"options {seed}/{index}")
    options = find_backend(given.name).options(given).items()
    picked = {key: source.choices(each.choices, each.weights)[0] for key, each in options if each.weights}
    return complete(given, picked)


def profile_of(spec: Spec | None, ops: tuple[str, ...]) -> Profile:
    profile = Profile() if spec is None else find_backend(spec.name).profile(spec)
    try:
        focus = ops_named(ops)
    except NothingToGenerate as error:
        raise CaseError(f"--ops: {error}") from None
    if spec and focus and profile.ops is not None:
        focus &= profile.ops
        if not focus:
            raise BackendError(f"{spec.name} has no lowering for {', '.join(ops)}")
    return replace(profile, focus=focus)


def generate(examiner: Examiner, given: Spec | None, seed: int, indices: range, ops: tuple[str, ...]) -> list[str]:
    return [to_line(generate_case(seed, i, profile_of(given and varied(given, seed, i), ops))) for i in indices]


def op_names(examiner: Examiner, ops: tuple[str, ...]) -> list[str]:
    """Every op that is generated. Also refuses a name in `ops` that is not."""
    profile_of(None, ops)
    return sorted({name.split(".")[1] for name in OPS})
