"""The real architectures in which a finding was seen: a few unchanged steps cut from each have shown it."""

from collections.abc import Sequence

from fuzz.findings.record import FindingRecord

_NAMED = 3  # a line has room for no more


def models_in(*records: FindingRecord) -> list[str]:
    return sorted({model for record in records for model in record.models})


def models_text(models: Sequence[str]) -> str:
    named = ", ".join(models[:_NAMED])
    return f"{named} and {len(models) - _NAMED} more" if len(models) > _NAMED else named
