"""To be deleted once nothing imports it."""

from fuzz.oracle.differences import distance

__all__ = ["distance"]
