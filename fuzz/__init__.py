"""A differential fuzzer for tensor backends.

Names are imported on first use: workers load this package in environments that lack our dependencies.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzz.api.bisecting import Bisection, bisect
    from fuzz.api.checking import check_backend
    from fuzz.api.reducing import Cause, Reduction, reduce
    from fuzz.api.replaying import replay
    from fuzz.api.result import Result
    from fuzz.backends.messages import Failure, Observation, Request
    from fuzz.backends.protocol import (
        Arithmetic,
        Backend,
        Convention,
        Difference,
        Fault,
        Launch,
        Option,
        Program,
        Rule,
        Status,
        python_worker,
    )
    from fuzz.backends.serve import failure_from
    from fuzz.backends.spec import BackendError, Spec
    from fuzz.case.model import Array, Case, CaseError
    from fuzz.case.profile import Profile
    from fuzz.case.reading import read_case
    from fuzz.eager.arrays import from_torch, to_torch
    from fuzz.eager.module import CaseModule

_HOMES = {
    "api.bisecting": ("Bisection", "bisect"),
    "api.checking": ("check_backend",),
    "api.reducing": ("Cause", "Reduction", "reduce"),
    "api.replaying": ("replay",),
    "api.result": ("Result",),
    "backends.messages": ("Failure", "Observation", "Request"),
    "backends.protocol": (
        "Arithmetic",
        "Backend",
        "Convention",
        "Difference",
        "Fault",
        "Launch",
        "Option",
        "Program",
        "Rule",
        "Status",
        "python_worker",
    ),
    "backends.serve": ("failure_from",),
    "backends.spec": ("BackendError", "Spec"),
    "case.model": ("Array", "Case", "CaseError"),
    "case.profile": ("Profile",),
    "case.reading": ("read_case",),
    "eager.arrays": ("from_torch", "to_torch"),
    "eager.module": ("CaseModule",),
}

__all__ = [
    "Arithmetic",
    "Array",
    "Backend",
    "BackendError",
    "Bisection",
    "Case",
    "CaseError",
    "CaseModule",
    "Cause",
    "Convention",
    "Difference",
    "Failure",
    "Fault",
    "Launch",
    "Observation",
    "Option",
    "Profile",
    "Program",
    "Reduction",
    "Request",
    "Result",
    "Rule",
    "Spec",
    "Status",
    "bisect",
    "check_backend",
    "failure_from",
    "from_torch",
    "python_worker",
    "read_case",
    "reduce",
    "replay",
    "to_torch",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"fuzz.{module}"), name)
    raise AttributeError(f"module 'fuzz' has no attribute {name!r}")
