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
