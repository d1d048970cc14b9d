"""Caches for the bookkeeping that torch repeats for every exported program. They change no graph."""

from fuzz.backends.export_caches import graphs, tables


def keep() -> None:
    """Turns the caches on, for the life of the process. They need torch 2.8 or later."""
    tables.keep()
    graphs.keep()
