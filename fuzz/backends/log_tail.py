"""Reads the end of what a process has printed. Standard library only."""

import os
import re


def log_tail(descriptor: int, size: int) -> str:
    """At most `size` bytes. A word that this cuts is left out, since half a path would not be scrubbed as one."""
    start = max(0, os.fstat(descriptor).st_size - size)
    text = os.pread(descriptor, size, start).decode(errors="replace")
    return re.sub(r"^\S*", "", text) if start else text
