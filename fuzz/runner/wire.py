"""Tasks and replies as lines. Both ends are this package, so they are pickled."""

import base64
import pickle
from dataclasses import dataclass

from fuzz.diagnose.records import Cause, StatusLine


@dataclass(frozen=True)
class News:
    """Sent while a task runs. Any other message is its reply."""

    content: Cause | StatusLine


def encode(value: object) -> bytes:
    return base64.b64encode(pickle.dumps(value))


def decode(line: bytes) -> object:
    return pickle.loads(base64.b64decode(line))
