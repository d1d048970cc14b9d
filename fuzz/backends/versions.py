"""Orders a backend's versions, and tells a checkout's from a release's."""

from packaging.version import InvalidVersion, Version

#: As a local version, it sorts after the release whose number the checkout has, and before the next.
_CHECKOUT = "checkout"


def at_or_after(version: str, other: str) -> bool:
    try:
        return Version(version) >= Version(other)
    except InvalidVersion:
        return version == other or not other


def of_checkout(version: str) -> str:
    return f"{version}{'.' if '+' in version else '+'}{_CHECKOUT}"


def is_checkout(version: str) -> bool:
    return version.partition("+")[2].endswith(_CHECKOUT)


def public(version: str) -> str:
    return version.partition("+")[0]
