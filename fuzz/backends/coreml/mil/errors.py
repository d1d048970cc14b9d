"""The two ways in which a program can have no value."""


class NotCovered(Exception):
    """We do not evaluate this op or this use of it, or the docs leave its result undefined. Never a finding."""


class InvalidProgram(Exception):
    """The program is certainly inconsistent: no reading of the docs gives it a result."""
