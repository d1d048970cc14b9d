"""The real architectures in which a finding was seen: a few unchanged steps cut from each have shown it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fuzz.findings.record import FindingRecord

_NAMED = 3  # a line has room for no more


def models_in(*records: FindingRecord | Mapping[str, Any]) -> list[str]:
    lists = (record.models if isinstance(record, FindingRecord) else record.get("models") for record in records)
    return sorted({str(name) for names in lists if isinstance(names, list | tuple) for name in names})


def with_models(details: Mapping[str, Any], models: Iterable[str]) -> dict[str, Any]:
    """For callers that still pass a dict."""
    every = sorted({*models_in(details), *filter(None, models)})
    return {**details, "models": every} if every else dict(details)


def models_text(models: Sequence[str]) -> str:
    named = ", ".join(models[:_NAMED])
    return f"{named} and {len(models) - _NAMED} more" if len(models) > _NAMED else named
