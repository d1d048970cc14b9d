"""A differential fuzzer for tensor backends.

Names are imported on first use: workers load this package in environments that lack our dependencies.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzz.api.bisecting import Bisection, Release, bisect
    from fuzz.api.checking import check_backend
    from fuzz.api.reducing import check, reduce
    from fuzz.api.reduction import Reduction
    from fuzz.api.replaying import replay
    from fuzz.api.running import Campaign, run
    from fuzz.api.sweeping import GridShare, Sweep, sweep
    from fuzz.api.verification import Verification
    from fuzz.api.verifying import verify
    from fuzz.backends.library import Library
    from fuzz.backends.messages import Call, Failure, Frame, Observation, Request, Shortfall, Snapshot
    from fuzz.backends.protocol import (
        Ability,
        Arithmetic,
        Backend,
        Convention,
        Difference,
        Fault,
        Launch,
        Option,
        Phase,
        Program,
        Rule,
        Stage,
        Status,
        python_worker,
    )
    from fuzz.backends.serve import failure_from
    from fuzz.backends.spec import BackendError, Spec
    from fuzz.case.document import write_case
    from fuzz.case.model import Array, Case, CaseError, Finding, Role, Step, Tensor
    from fuzz.case.outcomes import Evidence, Outcome
    from fuzz.case.profile import Profile
    from fuzz.case.reading import read_case
    from fuzz.diagnose.records import Attempt, Cause
    from fuzz.eager.arrays import from_torch, to_torch
    from fuzz.eager.module import CaseModule
    from fuzz.findings.result import Result
    from fuzz.runner.strategies import cases

_HOMES = {
    "api.bisecting": ("Bisection", "Release", "bisect"),
    "api.checking": ("check_backend",),
    "api.reducing": ("check", "reduce"),
    "api.reduction": ("Reduction",),
    "api.replaying": ("replay",),
    "api.running": ("Campaign", "run"),
    "api.sweeping": ("GridShare", "Sweep", "sweep"),
    "api.verification": ("Verification",),
    "api.verifying": ("verify",),
    "backends.library": ("Library",),
    "backends.messages": ("Call", "Failure", "Frame", "Observation", "Request", "Shortfall", "Snapshot"),
    "backends.protocol": (
        "Ability",
        "Arithmetic",
        "Backend",
        "Convention",
        "Difference",
        "Fault",
        "Launch",
        "Option",
        "Phase",
        "Program",
        "Rule",
        "Stage",
        "Status",
        "python_worker",
    ),
    "backends.serve": ("failure_from",),
    "backends.spec": ("BackendError", "Spec"),
    "case.document": ("write_case",),
    "case.model": ("Array", "Case", "CaseError", "Finding", "Role", "Step", "Tensor"),
    "case.outcomes": ("Evidence", "Outcome"),
    "case.profile": ("Profile",),
    "case.reading": ("read_case",),
    "diagnose.records": ("Attempt", "Cause"),
    "eager.arrays": ("from_torch", "to_torch"),
    "eager.module": ("CaseModule",),
    "findings.result": ("Result",),
    "runner.strategies": ("cases",),
}

__all__ = [
    "Ability",
    "Arithmetic",
    "Array",
    "Attempt",
    "Backend",
    "BackendError",
    "Bisection",
    "Call",
    "Campaign",
    "Case",
    "CaseError",
    "CaseModule",
    "Cause",
    "Convention",
    "Difference",
    "Evidence",
    "Failure",
    "Fault",
    "Finding",
    "Frame",
    "GridShare",
    "Launch",
    "Library",
    "Observation",
    "Option",
    "Outcome",
    "Phase",
    "Profile",
    "Program",
    "Reduction",
    "Release",
    "Request",
    "Result",
    "Role",
    "Rule",
    "Shortfall",
    "Snapshot",
    "Spec",
    "Stage",
    "Status",
    "Step",
    "Sweep",
    "Tensor",
    "Verification",
    "bisect",
    "cases",
    "check",
    "check_backend",
    "failure_from",
    "from_torch",
    "python_worker",
    "read_case",
    "reduce",
    "replay",
    "run",
    "sweep",
    "to_torch",
    "verify",
    "write_case",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"fuzz.{module}"), name)
    raise AttributeError(f"module 'fuzz' has no attribute {name!r}")
