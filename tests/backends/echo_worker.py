"""A worker for test_worker.py. It imports little, so that it starts quickly and fits under a small memory limit."""

import os
import pathlib
import signal
import time

from fuzz.backends.messages import Observation
from fuzz.case.model import Array


def echo():
    """A worker that gives its input back, or misbehaves as asked."""

    def observe(request):
        print("noise on standard output", flush=True)
        allocations, action = [], request.options.get("do")
        if action == "abort":
            os.abort()
        if action == "raise":
            raise KeyError("ours")
        if action == "pause":
            pathlib.Path(request.options["file"]).write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP)
        if action == "place":
            return Observation(gap=f"{os.getpid()} {os.getppid()} {os.stat('.').st_ino}")
        if action == "grow":
            allocations.append(b"x" * 2**28)
        while action == "spin":
            pass
        time.sleep({"hang": 10**6, "grow": 10**6, "slow": 1.5}.get(action, 0))
        x = request.case.tensors["x"]
        return Observation([Array(dtype=x.dtype, shape=x.shape, data=x.data)], gap=request.options.get("say", ""))

    return observe
