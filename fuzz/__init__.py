"""A differential fuzzer for tensor backends.

Names are imported on first use: workers load this package in environments that lack our dependencies.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzz.api.bisecting import Bisection, bisect
    from fuzz.api.reducing import Cause, Reduction, reduce
    from fuzz.api.replaying import replay
    from fuzz.api.result import Result
    from fuzz.backends.messages import Failure, Observation, Request
    from fuzz.backends.protocol import Backend, Convention, Launch, Option, Rule, Status, python_worker
    from fuzz.backends.serve import failure_from
    from fuzz.backends.spec import BackendError, Spec
    from fuzz.case.model import Array, Case, CaseError
    from fuzz.case.profile import Profile
    from fuzz.case.reading import read_case

_HOMES = {
    "api.bisecting": ("Bisection", "bisect"),
    "api.reducing": ("Cause", "Reduction", "reduce"),
    "api.replaying": ("replay",),
    "api.result": ("Result",),
    "backends.messages": ("Failure", "Observation", "Request"),
    "backends.protocol": ("Backend", "Convention", "Launch", "Option", "Rule", "Status", "python_worker"),
    "backends.serve": ("failure_from",),
    "backends.spec": ("BackendError", "Spec"),
    "case.model": ("Array", "Case", "CaseError"),
    "case.profile": ("Profile",),
    "case.reading": ("read_case",),
}

__all__ = [
    "Array",
    "Backend",
    "BackendError",
    "Bisection",
    "Case",
    "CaseError",
    "Cause",
    "Convention",
    "Failure",
    "Launch",
    "Observation",
    "Option",
    "Profile",
    "Reduction",
    "Request",
    "Result",
    "Rule",
    "Spec",
    "Status",
    "bisect",
    "failure_from",
    "python_worker",
    "read_case",
    "reduce",
    "replay",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"fuzz.{module}"), name)
    raise AttributeError(f"module 'fuzz' has no attribute {name!r}")
