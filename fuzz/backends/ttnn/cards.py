"""The cards that a run may use, and one worker's claim on one. Imports no ttnn.

`TT_VISIBLE_DEVICES` lists cards by part of their PCI address, or by their index in the order of those addresses, which
is not the number under /dev (tt-umd, `PCIDevice::enumerate_devices`).
"""

import fcntl
import os
from pathlib import Path

from fuzz.backends.spec import BackendError

VISIBLE = "TT_VISIBLE_DEVICES"
NODES = Path("/dev/tenstorrent")  # the driver has a file here for each card
SYSFS = Path("/sys/class/tenstorrent")


def visible_cards() -> dict[int, Path]:
    """Each card's file, by its index. Raises `BackendError`, with the reason, if there is none to use."""
    addresses = {node: _address(node) for node in NODES.glob("[0-9]*")}
    cards = dict(enumerate(sorted(addresses, key=lambda node: (addresses[node], len(node.name), node.name))))
    if not cards:
        raise BackendError(f"there is no card in {NODES}")
    if VISIBLE not in os.environ:
        return cards
    chosen: set[int] = set()
    for entry in filter(None, map(str.strip, os.environ[VISIBLE].split(","))):
        if entry.isdecimal():
            named = cards.keys() & {int(entry)}
        else:
            named = {index for index, node in cards.items() if ":" in entry and entry in addresses[node]}
        if not named:
            raise BackendError(f"{VISIBLE} names {entry}, which is no card's index (0 to {len(cards) - 1}) or address")
        chosen |= named
    if not chosen:
        raise BackendError(f"{VISIBLE} is empty, which hides every card")
    return {index: cards[index] for index in sorted(chosen)}


def claim_card() -> None:
    """Takes a free card for the life of this process, and hides the rest: otherwise opening one takes them all.

    The lock is on the card's own device file, the only file that all users and containers of a card share. `filelock`
    is not used, since it treats a lock file as its own: it may create or replace the file, or change its mode.
    """
    for index, node in visible_cards().items():
        descriptor = os.open(node, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
        else:
            os.environ[VISIBLE] = str(index)
            return
    raise RuntimeError("every card is in use by another worker")


def _address(node: Path) -> str:
    """The card's PCI address. It is empty if sysfs lacks it, which leaves the cards in the order of their numbers."""
    link = SYSFS / f"tenstorrent!{node.name}" / "device"
    return link.resolve().name if link.exists() else ""
