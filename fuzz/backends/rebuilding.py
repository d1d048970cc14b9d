"""Checks a user's model in a worker that has built it again, instead of inheriting it from the runner."""

import sys

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Request, Shortfall
from fuzz.case.model import CaseError
from fuzz.eager.weights import checksum_of

_OTHER_WEIGHTS = (
    "the model has other weights each time that it is built, and this backend's process builds it again; "
    "seed every random generator that it uses, or load the weights from a file"
)


@running(EAGER)
def require_same_model(request: Request) -> None:
    """Raises `Stopped` unless this process has the runner's weights. The backend would be blamed for a difference."""
    if request.context is None or request.context.weights is None:
        return
    try:
        gap = "" if checksum_of(request.model) == request.context.weights else _OTHER_WEIGHTS
    except CaseError as error:
        python = f", which has Python {sys.version.split()[0]}" if request.context.site_packages else ""
        gap = f"the model does not load in the backend's process{python}: {error}"
    if gap:
        raise Stopped(Observation(gap=gap, shortfall=Shortfall.CAPTURE))
