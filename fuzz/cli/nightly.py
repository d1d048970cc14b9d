"""`fuzz nightly`."""


def nightly() -> None:
    """Replay, run, report, summarise, commit."""
