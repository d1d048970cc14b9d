"""Takes credentials out of what an installer prints.

`scripts/environment.py` loads this file before anything is installed, so it needs only Python 3.8's standard library.
"""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

_HIDDEN = "***"
_USER_IN_ADDRESS = re.compile(r"(?<=://)[^\s/]+(?=@)")
_QUERY = re.compile(r"(://[^\s?]+\?)[^\s`'\")]+")
_ADDRESS_VARIABLE = re.compile(r"(?i)proxy$|index|find_links|mirror")
_SECRET_VARIABLE = re.compile(r"(?i)(token|password)$")
_SHORTEST_SECRET = 6  # characters; hiding a shorter one wherever it occurs would garble ordinary words


def without_credentials(text: str) -> str:
    """Hides the user, password and query of each address, and the secrets that the environment holds."""
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return _QUERY.sub(rf"\1{_HIDDEN}", _USER_IN_ADDRESS.sub(_HIDDEN, text))


def _secrets() -> set[str]:
    """A tool that cannot parse an address may print any part of it, so these are also hidden outside an address."""
    secrets = set()
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            secrets.add(value.strip())
        elif _ADDRESS_VARIABLE.search(name):
            for address in value.split():
                login = address.split("://", 1)[-1].rpartition("@")[0]
                user, _, password = login.partition(":")
                secrets.update([login, password or user, unquote(password or user)])
    return {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
