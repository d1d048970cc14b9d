"""Counts and times as a spreadsheet may have written them."""

import re
import warnings
from datetime import UTC, datetime

from fuzz.store.files import StoreError

#: Digits, perhaps in groups of three, then perhaps one or two decimals. We never write three, so `1,234` is 1234.
_NUMBER = re.compile(
    r"(?P<whole>\d+|[1-9]\d{0,2}(?P<gap>[,.'\u2019\s])\d{3}(?:(?P=gap)\d{3})*)(?:[.,](?P<decimals>\d{1,2}))?"
)


def number_in(cell: str, column: str) -> str:
    """With a point before its decimals and nothing between its digits. An empty cell is 0."""
    if not (number := _NUMBER.fullmatch(cell.strip() or "0")):
        raise StoreError(f'{column} is "{cell}", which is not a number')
    whole = re.sub(r"\D", "", number["whole"])
    return f"{whole}.{number['decimals']}" if number["decimals"] else whole


def count_in(cell: str, column: str) -> int:
    whole, _, decimals = number_in(cell, column).partition(".")
    if decimals.strip("0"):
        raise StoreError(f'{column} is "{cell}", which is not a whole number')
    return int(whole)


def times_in(cell: str) -> list[str]:
    """Each way to read it, spelled as we do, so that text sorts by time. `01/02/2026` has two, and junk has none."""
    if not cell.strip():
        return []
    try:
        moments = {datetime.fromisoformat(cell.strip())}
    except ValueError:
        moments = _in_other_spellings(cell)
    in_utc = (moment.astimezone(UTC) if moment.tzinfo else moment for moment in moments)
    precision = "milliseconds" if any(moment.microsecond for moment in moments) else "seconds"
    return sorted(f"{moment.replace(tzinfo=None).isoformat(timespec=precision)}Z" for moment in in_utc)


def _in_other_spellings(cell: str) -> set[datetime]:
    import pandas as pd  # it takes half a second, and files as we write them never get here

    day_first = [False] if re.match(r"\s*\d{4}", cell) else [False, True]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it has to swap day and month
        readings = [pd.to_datetime(cell, dayfirst=order, errors="coerce") for order in day_first]
    return {reading.to_pydatetime() for reading in readings if not pd.isna(reading)}
