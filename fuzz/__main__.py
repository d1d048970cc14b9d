"""The `fuzz` command, and `python -m fuzz`."""

import gc
import os
import signal

#: New objects between garbage collections. With Python's default, they take a third of the time to read many results.
_COLLECT_EVERY = 100_000


def main() -> None:
    """While modules load there is nothing to save, so Ctrl-C just ends the process."""
    gc.set_threshold(_COLLECT_EVERY)
    before = signal.getsignal(signal.SIGINT)
    if before != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(128 + number))
    from fuzz.cli import main as command

    signal.signal(signal.SIGINT, before)
    command.main()


if __name__ == "__main__":
    main()
