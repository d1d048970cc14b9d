"""From a fault to the least invasive change that makes it go away."""

from fuzz.diagnose.mend.search import mend

__all__ = ["mend"]
