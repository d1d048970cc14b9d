"""How the driver calls a runner's `Session` without importing it, and so without importing torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from fuzz.runner.session import Session


@dataclass(frozen=True)
class Task:
    """One call of a `Session` method, as a value that can be sent to another process."""

    method: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def run(self, session: Session) -> object:
        return getattr(session, self.method)(*self.args, **self.kwargs)


def session_proxy(send: Callable[[Task], object]) -> Session:
    """An object with the methods of `Session`. Each call is given to `send` as a `Task`, and returns what `send` does.

    `Runner.session` sends each task at once. A campaign passes `list.append`, and gives the list to a lane.
    """
    return cast("Session", _Proxy(send))


class _Proxy:
    def __init__(self, send: Callable[[Task], object]) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Callable[..., object]:
        return lambda *args, **kwargs: self._send(Task(method, args, kwargs))
