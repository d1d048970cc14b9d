"""The `fuzz` command, and `python -m fuzz`."""

import os
import signal


def main() -> None:
    """While modules load there is nothing to save, so Ctrl-C just ends the process."""
    before = signal.getsignal(signal.SIGINT)
    if before != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(128 + number))
    from fuzz.cli import main as command

    signal.signal(signal.SIGINT, before)
    command.main()


if __name__ == "__main__":
    main()
