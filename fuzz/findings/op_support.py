"""What can be said about an op on a backend."""

from enum import StrEnum


class Support(StrEnum):
    WORKS = "works"
    FAILS = "fails"
    UNSUPPORTED = "unsupported"
    UNCHECKED = "unchecked"
