"""The words for what became of a case, and for what really ran. Standard library only."""

from enum import StrEnum


class Outcome(StrEnum):
    AGREE = "agree"
    SHAPE = "shape"
    DTYPE = "dtype"
    VALUE = "value"
    GRADIENT = "gradient"
    ERROR = "error"
    CRASH = "crash"
    HANG = "hang"
    UNSUPPORTED = "unsupported"
    PRECISION = "precision"
    SKIPPED = "skipped"
    UNCHECKED = "unchecked"
    OVERFLOW = "overflow"


SILENT = (Outcome.SHAPE, Outcome.DTYPE, Outcome.VALUE, Outcome.GRADIENT)  # in the order in which they are checked
NUMERIC = (Outcome.VALUE, Outcome.GRADIENT, Outcome.OVERFLOW)  # only a mode that computes values can show these
DEATHS = (Outcome.CRASH, Outcome.HANG)
BUGS = (*SILENT, Outcome.OVERFLOW, Outcome.ERROR, *DEATHS)
FINDINGS = (*BUGS, Outcome.UNSUPPORTED)
PASSES = (Outcome.AGREE, Outcome.PRECISION)
NOT_JUDGED = (Outcome.SKIPPED, Outcome.UNCHECKED)


class Evidence(StrEnum):
    """A plugin may use a word of its own."""

    INTERPRETER = "interpreter"
    VENDOR_INTERPRETER = "vendor-interpreter"
    RUNTIME = "runtime"
    MOCK = "mock"
    SIMULATOR = "simulator"
    DEVICE = "device"
    NATIVE = "native"
    SOFTWARE = "software"  # a GPU's code, on a driver that runs it on the CPU
