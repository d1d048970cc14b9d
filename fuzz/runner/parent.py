"""The parent of a campaign's runners on one machine. It imports torch once, and runs no case.

It also starts one fork server for each kind of worker, which all the runners share. Those of the campaign's backends
start at once. Those of the backends that a finding is only compared with start when a runner first asks for one.
"""

import contextlib
import functools
import gc
import importlib
import os
import shutil
import signal
import socket
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import NoReturn

from fuzz.backends.forking import FORK_SOCKET, ForkServer, socket_pair
from fuzz.backends.processes import Parent, Scratch, can_fork, shared_parents
from fuzz.backends.protocol import Launch
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.runner import wire
from fuzz.runner.main import RunnerProcess

#: torch imports the last three on first use, which every runner and most workers would otherwise pay for.
IMPORTS = ("fuzz.runner.session", "torch.fx.experimental.symbolic_shapes", "sympy.tensor.tensor", "torch._dynamo")


class _WorkerParents:
    def __init__(self, launches: Sequence[Launch]) -> None:
        self._started: list[Parent] = []
        self.waiting: dict[Launch, socket.socket] = {}  # the server's end, for each that has not been started
        for launch in dict.fromkeys(launches):
            shared_parents[launch], self.waiting[launch] = socket_pair()

    def start(self, launch: Launch) -> None:
        """If it fails, each runner starts a parent of its own, and reports why that fails."""
        with self.waiting.pop(launch) as control, contextlib.suppress(Exception):
            self._started.append(Parent(launch, Scratch(), control, inherit=_shares_our_torch(launch)))

    def end(self, *signal_arguments: object) -> NoReturn:
        for parent in self._started:
            parent.process.kill()
        for parent in self._started:
            parent.process.wait()
        shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
        os._exit(0)


def _shares_our_torch(launch: Launch) -> bool:
    return launch.inherits or launch.shares_torch


def _launches(specs: Sequence[Spec]) -> list[Launch]:
    launches: list[Launch] = []
    for spec in specs:
        with contextlib.suppress(Exception):  # a runner meets the same error, and reports it
            launches += [backend.launch() for backend in resolve(spec).one_for_each_launch()]
    return [launch for launch in dict.fromkeys(launches) if launch.shared and can_fork(launch)]


def main(fuzzed: Sequence[Spec], compared: Sequence[Spec]) -> None:
    server = ForkServer(socket.socket(fileno=int(os.environ.pop(FORK_SOCKET))), kills_orphans=False)
    wanted = _launches(fuzzed)
    parents = _WorkerParents([*wanted, *_launches(compared)])
    signal.signal(signal.SIGTERM, parents.end)
    for launch in wanted:
        if not _shares_our_torch(launch):
            parents.start(launch)
    gc.disable()  # imports make almost no garbage
    for name in IMPORTS:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    for launch in filter(_shares_our_torch, wanted):
        parents.start(launch)
    for launch, control in parents.waiting.items():
        server.watch(control, functools.partial(parents.start, launch))
    if (pipes := server.serve()) is None:
        parents.end()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for control in parents.waiting.values():
        control.close()
    try:
        RunnerProcess().serve(*pipes)
    except BaseException:  # an ordinary exit would remove the scratch folders of the workers' parents
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*wire.decode(sys.argv[1].encode()))  # type: ignore[misc]
