"""The part of a worker that is the same for every stack: capture, calls, and what torch itself gets wrong."""

import gc
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import torch

from fuzz.backends import export_caches
from fuzz.backends.calls import with_captured
from fuzz.backends.exported.arguments import NO_GRAD
from fuzz.backends.exported.converting import grad_mode
from fuzz.backends.exported.job import Job
from fuzz.backends.failures import Stopped
from fuzz.backends.interface import EXPORT, GRADIENTS
from fuzz.backends.messages import Observation, Request
from fuzz.backends.rebuilding import require_same_model
from fuzz.case.model import Case, Role, Step, Tensor


class StackWorker(ABC):
    marks_steps = tensors_only = False  # as `Job` takes them

    def __call__(self, request: Request) -> Observation:
        if request.case.tracked:
            return Observation(limit="an exported program computes no gradients")
        job, seen = Job(request, self.marks_steps, self.tensors_only), []
        try:
            require_same_model(request)
            with grad_mode({NO_GRAD: GRADIENTS in request.options}):
                for observation in self.answers(job):
                    seen.append(observation)
        except Stopped as stopped:
            seen += [stopped.observation] * (1 + len(request.calls) - len(seen))
        if job.captured:
            seen = with_captured(seen, job.captured, EXPORT)
        seen = [replace(observation, added=[*job.added, *observation.added]) for observation in seen]
        restart = bool(request.model)  # lowering may write into a module
        return replace(seen[0], later=seen[1:], restart=restart, quantised=job.quantised)

    @abstractmethod
    def answers(self, job: Job) -> Iterator[Observation]:
        """Yields one observation for each call. Raises `Stopped` to give the same one for all remaining calls."""


def prepare() -> None:
    """Sets up a worker's process. Garbage collections are made rare, since lowering creates few reference cycles."""
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    gc.set_threshold(50_000)
    export_caches.keep()


def first_request(**options: str) -> Request:
    """A request to warm a worker up with, since the first lowering imports much more of torch."""
    x = Tensor(role=Role.INPUT, dtype="float32", shape=[2], data=[1.0, -1.0])
    return Request(Case({"x": x}, [Step("t0", "aten.relu.default", ["%x"])], ["t0"]), options, {})
