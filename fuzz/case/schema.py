"""Checks decoded JSON against the expected keys and types, and says where it differs."""

from typing import Any

import msgspec

from fuzz.case.model import CaseError


def check_keys(record: Any, where: str, required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    prefix = f"{where}: " if where else ""
    typed(record, dict[str, Any], where)
    for key in record:
        if key not in required + optional:
            raise CaseError(f'{prefix}unknown key "{key}" (known: {", ".join(required + optional)})')
    for key in required:
        if key not in record:
            raise CaseError(f'{prefix}"{key}" is missing')


def typed(value: Any, expected: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise CaseError(f"{where}: {str(error).replace('`$.', '`').replace('Expected', 'expected')}") from None
    except UnicodeError:
        raise CaseError(f"{where}: a string holds half of a surrogate pair") from None
