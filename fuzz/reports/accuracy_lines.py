"""Puts an op's measured accuracy on one backend into words, for `fuzz ops NAME` and the dashboard."""

import itertools
from collections.abc import Iterator, Sequence

from fuzz.findings.accuracy import RIGHT_ULP, Errors, Measurement, Number

RIGHT = f"Errors are against eager in float64. A result counts as right within {RIGHT_ULP} ULP."


def accuracy_lines(measurements: Sequence[Measurement]) -> Iterator[str]:
    """A heading for each release, options and mode, and under it a line for each dtype. They are sorted by key."""
    for (backend, version, evidence, op), group in itertools.groupby(measurements, lambda row: row.key[:4]):
        yield f"accuracy of {op} on {backend} {version} ({evidence}):"
        rows = [(row.dtype, _largest(row.errors), _where_right(row.errors), ", ".join(row.kernels)) for row in group]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield f"    {'  '.join(map(str.ljust, row, widths))}".rstrip()


def _largest(errors: Errors) -> str:
    if errors.max_ulp == 0:
        return "0 ULP"
    error = f"gives {errors.worst_result}" if errors.max_ulp == "inf" else f"{_short(errors.max_ulp)} ULP"
    return f"{error} at {_short(errors.worst_input)}"


def _where_right(errors: Errors) -> str:
    if not errors.wrong:
        text = "right for all normal numbers"
    elif errors.right_from is None or errors.right_to is None:
        text = "right nowhere"
    else:
        text = f"right from {_short(errors.right_from)} to {_short(errors.right_to)}"
    return f"{text}; wrong for {', '.join(errors.special_wrong)}" if errors.special_wrong else text


def _short(number: Number) -> str:
    return f"{float(number):.6g}"
