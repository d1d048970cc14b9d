"""Holds decoded JSON to the keys and types that are expected, and names the place where it differs."""

from typing import Any

import msgspec

from fuzz.case.model import CaseError


def check_keys(record: Any, place: str, required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    prefix = f"{place}: " if place else ""
    typed(record, dict[str, Any], place)
    for key in record:
        if key not in required + optional:
            raise CaseError(f'{prefix}unknown key "{key}" (known: {", ".join(required + optional)})')
    for key in required:
        if key not in record:
            raise CaseError(f'{prefix}"{key}" is missing')


def typed(value: Any, expected: Any, place: str) -> Any:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise CaseError(f"{place}: {str(error).replace('`$.', '`').replace('Expected', 'expected')}") from None
    except UnicodeError:
        raise CaseError(f"{place}: a string holds half of a surrogate pair") from None
