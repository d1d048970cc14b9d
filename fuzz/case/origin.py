"""What a case's `origin` says. It is a source's name, then perhaps a colon and what the source took the case from."""

from fuzz.case.model import Case

WINDOWS, OPINFO = "windows", "opinfo"


def origin(source: str, taken_from: str) -> str:
    return f"{source}:{taken_from}"


def model_of(case: Case) -> str:
    """The real architecture from which this case's steps were cut unchanged, before any reduction. Else empty."""
    source, _, model = (case.origin or "").partition(":")
    return model if source == WINDOWS else ""
