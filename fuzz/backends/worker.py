"""Our side of the wire: asks a worker about a case, and turns whatever happens into an observation."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from fuzz.backends.messages import DIED, WIRE, Failure, Observation, Request, Shortfall, wire_needed
from fuzz.backends.processes import Spawner, can_fork, shared_parents
from fuzz.backends.protocol import Launch
from fuzz.backends.supervisor import ProcessLost, Supervisor, scrub
from fuzz.case.document import to_document

_START_ALLOWANCE = 120  # extra seconds for a worker's first case, which includes imports from a cold disk
#: A large case gets the launch's timeout once more for each of these: bytes sent, values, and elements computed.
_BYTES_PER_TIMEOUT, _VALUES_PER_TIMEOUT, _ELEMENTS_PER_TIMEOUT = 2**24, 200, 2**22
_TIMES_FOR_A_MODEL = 10  # it is loaded, captured, converted several times and perhaps compressed
_TIMES_EAGER = 100  # an evaluator or a simulator may be this much slower than eager, and not hang
_BYTES_PER_ELEMENT = 64  # of further memory: copies in the backend, and the reply as text
_decoder = msgspec.json.Decoder(Observation)


class Worker:
    """Starts its process on demand, and again after a death, a `restart` or the launch's lifetime."""

    def __init__(
        self, launch: Launch, clean_up: Callable[[int], None] = lambda pid: None, inherit: bool = False
    ) -> None:
        self._launch, self._served = launch, 0
        self._spawner = Spawner(launch, inherit=inherit, shared=None if inherit else shared_parents.get(launch))
        self.supervisor = Supervisor(self._spawner, clean_up)

    def observe(self, request: Request, eager_seconds: float = 0) -> Observation:
        """A death, a hang or a memory blow-up in the backend comes back as a failure at the stage `DIED`."""
        if not self.supervisor.running:
            self._served = 0
        message = _encode(request)
        types_by_call = [request.types, *(call.types for call in request.calls)]
        elements = sum(array.size for types in types_by_call for array in types.values())
        scale = 1 + len(message) / _BYTES_PER_TIMEOUT + elements / _ELEMENTS_PER_TIMEOUT
        scale += len(request.types) / _VALUES_PER_TIMEOUT
        if request.model:
            scale *= _TIMES_FOR_A_MODEL
        seconds = self._launch.timeout * scale + eager_seconds * _TIMES_EAGER
        if not self._served:
            seconds += _START_ALLOWANCE
        self.supervisor.send(message)
        try:
            seen = _decoder.decode(
                self.supervisor.receive(self._launch.memory + elements * _BYTES_PER_ELEMENT, seconds)
            )
        except ProcessLost as lost:
            owner, kernels = self._spawner.last_running()
            if owner:
                return Observation(gap=f"{owner} ends with {lost}, outside the backend", shortfall=Shortfall.CAPTURE)
            return Observation(failure=Failure(DIED, str(lost), lost.log), kernels=kernels)
        except msgspec.DecodeError as error:
            self.supervisor.stop(gently=False)
            return Observation(gap=f"the worker's reply cannot be read: {error}", shortfall=Shortfall.WORKER)
        self._served += 1
        if seen.restart or self._served >= self._launch.lifetime:
            self.supervisor.stop()
        elif self._launch.polls and can_fork(self._launch):
            self.supervisor.pause()
        if seen.wire > WIRE:
            gap = f"the worker answers in version {seen.wire} of the wire, and this release reads {WIRE}"
            return Observation(gap=gap, shortfall=Shortfall.WORKER)
        return _scrubbed(seen)

    def close(self) -> None:
        self.supervisor.close()


def _encode(request: Request) -> bytes:
    cases = {"case": request.case, "compiled_for": request.compiled_for}
    documents = {
        key: to_document(replace(case, finding=None, calls=[], origin=None)) for key, case in cases.items() if case
    }
    return msgspec.json.encode(vars(request) | documents | {"wire": wire_needed(request)})


def _scrubbed(seen: Observation) -> Observation:
    if failure := seen.failure:
        failure = replace(failure, message=scrub(failure.message), traceback=scrub(failure.traceback))
    variants = {name: _scrubbed(variant) for name, variant in seen.variants.items()}
    later = list(map(_scrubbed, seen.later))
    return replace(seen, failure=failure, gap=scrub(seen.gap), later=later, variants=variants)
