"""Names a finding's cause from its facts alone: the code that a patch would change, and what goes wrong there.

So a name never depends on what else has been found, and holds no line number.
"""

from fuzz.backends.code import Part
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.case.remedy import RemedyKind
from fuzz.findings.facts import PYTORCH, Condition, Facts, Need
from fuzz.findings.signature import slug

_QUIET = (*SILENT, Outcome.OVERFLOW)  # nothing is raised
_DEGENERATE = (Condition.EMPTY, Condition.RANK_0)
#: Code that overlooks one of these goes wrong in any number of ways, which one patch fixes.
_OVERLOOKED = (*_DEGENERATE, Condition.BROADCAST, Condition.NEGATIVE_AXIS, Condition.ARGUMENT, Condition.RANK)
#: These only say how a case reaches its fault. The symptom makes a better name.
_INCIDENTAL = (Condition.DTYPE, Condition.HALF, Condition.WHOLE_NUMBER, Condition.NONFINITE)
#: Other code handles these, so a fault that needs one never shares a cause with one that does not.
_APART = (Condition.LAYOUT, Condition.NAME, Condition.PARAMETER, Condition.QUANTISED)
_DTYPES = frozenset({Need(Condition.DTYPE), Need(Condition.ARGUMENT, "dtype")})
#: Python raises these by itself, in code that does not expect the case.
_ACCIDENTAL_ERRORS = ("IndexError", "KeyError", "AttributeError", "TypeError", "ZeroDivisionError")


def cause_name(backend: str, facts: Facts) -> str:
    if facts.owner == PYTORCH:
        return slug(PYTORCH, facts.op.strip("_"), _wrong(facts.outcome))
    parts = _parts(facts)
    name = slug(facts.owner or backend, *(part.strip("_") for part in parts)) if parts else facts.rough
    apart = [need.word for need in facts.needs if need.condition in _APART and not facts.limit]
    return slug(*name.split("-"), *apart) if apart else name


def _parts(facts: Facts) -> list[str]:
    """Empty where the experiments add nothing to the rough cause."""
    if facts.limit:
        return [facts.limit]
    if facts.in_size:
        return [facts.op, "of a size"]
    if facts.named and facts.outcome not in _QUIET:
        return [facts.op, facts.named]
    if facts.graph_pass:
        return [facts.graph_pass, *_in_pass(facts)]
    if facts.outcome in _QUIET:
        return _silent(facts)
    if facts.lowering:
        return _raised_in_lowering(facts)
    if facts.place and facts.part:
        return [facts.place.function.rpartition(".")[2], _message(facts)]
    return []


def _in_pass(facts: Facts) -> list[str]:
    """A pass that changes a shape is silent at an output and raises elsewhere, so both get one name."""
    if Need(Condition.BROADCAST) in facts.needs:
        return [Condition.BROADCAST]
    return [_wrong(facts.outcome) if facts.outcome in _QUIET else _message(facts)]


def _silent(facts: Facts) -> list[str]:
    if facts.through_view:
        return ["write through view"]
    need, wrong = _overlooked(facts), _wrong(facts.outcome)
    if not facts.lowering:
        if need and need.condition in _DEGENERATE:
            return [facts.op, facts.outcome, need.word]
        return [facts.op, facts.outcome] if facts.named else []
    # A number that is wrong only in some dtypes has been computed in the wrong one.
    if facts.outcome == Outcome.DTYPE or (facts.outcome == Outcome.VALUE and not _DTYPES.isdisjoint(facts.needs)):
        return [facts.lowering, _wrong(Outcome.DTYPE)]
    # The lines that only the failing case runs locate the fault only if the passing variant has the same operands.
    by_lines = need.condition == Condition.ARGUMENT if need else Need(Condition.CONSTANT) in facts.needs
    return [_owner(facts) if by_lines else facts.lowering, need.word if need else wrong]


def _raised_in_lowering(facts: Facts) -> list[str]:
    if facts.check and facts.promotes:
        return ["elementwise", facts.promotes, "operands"]
    need = _overlooked(facts)
    if need is None:
        return [facts.lowering, _message(facts)]
    # If an op's definition raises on purpose, the lowering that called it is at fault. The definition is at fault if it
    # crashes on a 0-dim tensor, or rejects an empty one, which no lowering can avoid.
    is_accident = need.condition == Condition.RANK_0 and facts.exception in _ACCIDENTAL_ERRORS
    return [_owner(facts) if is_accident or need.condition == Condition.EMPTY else facts.lowering, need.word]


def _overlooked(facts: Facts) -> Need | None:
    first = next((need for need in facts.needs if need.condition in (*_OVERLOOKED, *_INCIDENTAL)), None)
    incidental = first is None or first.condition in _INCIDENTAL or facts.remedy == RemedyKind.TYPED_SCALARS
    return None if incidental else first


def _owner(facts: Facts) -> str:
    inside = facts.place and facts.part in (Part.DEFINITION, Part.LOWERING)
    return facts.place.function.partition(".")[0] if facts.place and inside else facts.lowering


def _message(facts: Facts) -> str:
    # An IndexError's message names only the list operation, which says nothing of the cause.
    return facts.check or ("" if facts.exception == "IndexError" else facts.gist) or facts.exception


def _wrong(outcome: Outcome) -> str:
    return f"wrong {outcome}" if outcome in SILENT else outcome
