"""How a user names a backend: `NAME[@VERSION or @PATH][:key=value,...]`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fuzz.case.model import Case

_SPEC = re.compile(r"(?P<name>[\w-]+)(?:@(?P<release>[^:]+))?(?::(?P<options>.*))?")


#: The options that say where a backend runs a program. The dashboard shows each choice of them apart.
TARGET_OPTIONS = ("delegate", "device")


class BackendError(Exception):
    """A backend that is misspelled, not ready, or broken. Never a finding."""

    suspect: Case | None = None  # the case after which it stopped working


class NoLowering(BackendError):
    """The harness cannot give the backend any of the ops that were asked for. The backend itself works."""


class UnreadPackage(BackendError):
    """The backends that were asked cannot read the user's converted model."""

    def __str__(self) -> str:
        return "none of these backends takes a finished package of this kind"


@dataclass(frozen=True)
class Spec:
    """A backend's name, with the release and the options that were chosen."""

    name: str
    release: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def parse(text: str) -> Spec:
        match = _SPEC.fullmatch(text.strip())
        if match is None:
            raise BackendError(f'"{text}" is not a backend; write NAME[@VERSION][:key=value,...]')
        options: dict[str, str] = {}
        for pair in filter(None, (match["options"] or "").split(",")):
            key, _, value = (part.strip() for part in pair.partition("="))
            if not key or not value or key in options:
                raise BackendError(f'"{text}": write each option once, as key=value, not "{pair}"')
            options[key] = value
        return Spec(match["name"], match["release"], options)

    def with_options(self, options: Mapping[str, str]) -> Spec:
        """An empty value unsets its option."""
        return replace(self, options={key: value for key, value in {**self.options, **options}.items() if value})

    @property
    def portable(self) -> str:
        """The text that a case records. It omits the release, which may be a local path."""
        return str(replace(self, release=None))

    def __str__(self) -> str:
        options = ",".join(f"{key}={value}" for key, value in self.options.items())
        return self.name + (f"@{self.release}" if self.release else "") + (f":{options}" if options else "")


def target_of(spec: Spec) -> str:
    """Its delegate or device, as in `delegate=xnnpack`. Empty if it has neither."""
    return next((f"{key}={spec.options[key]}" for key in TARGET_OPTIONS if key in spec.options), "")
