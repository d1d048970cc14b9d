"""The real architectures in which a finding was seen: an undisturbed window of each has shown it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fuzz.findings.record import FindingRecord

KEY = "models"  # in a finding's details
_NAMED = 3


def models_in(*records: FindingRecord | Mapping[str, Any]) -> list[str]:
    details = [record.stored if isinstance(record, FindingRecord) else record for record in records]
    lists = (each[KEY] for each in details if isinstance(each.get(KEY), list))
    return sorted({str(name) for names in lists for name in names})


def with_models(details: Mapping[str, Any], models: Iterable[str]) -> dict[str, Any]:
    """With these beside those that it has."""
    every = sorted({*models_in(details), *filter(None, models)})
    return {**details, KEY: every} if every else dict(details)


def models_text(models: Sequence[str]) -> str:
    return ", ".join(models[:_NAMED]) + f" and {len(models) - _NAMED} more" * (len(models) > _NAMED)
