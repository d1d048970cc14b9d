"""A runner process: takes tasks from the driver until the driver is gone."""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import shutil
import threading
import traceback
import warnings
from typing import TYPE_CHECKING

from fuzz.backends.serve import take_wire
from fuzz.backends.spec import BackendError
from fuzz.case.model import CaseError
from fuzz.runner import wire
from fuzz.runner.tasks import Task

if TYPE_CHECKING:
    from fuzz.runner.session import Session


class RunnerProcess:
    def __init__(self) -> None:
        self._scratch = os.environ["TMPDIR"]
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._session: Session | None = None
        self._busy = threading.Lock()

    def serve(self, requests: int, replies: int) -> None:
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()
        from fuzz.runner.session import Session  # after the thread, since importing torch takes seconds

        with open(replies, "wb") as writer, contextlib.suppress(BrokenPipeError):

            def send(message: object) -> None:
                writer.write(wire.encode(message) + b"\n")
                writer.flush()

            self._session = Session(lambda news: send(wire.News(news)))
            gc.freeze()
            while True:
                task = wire.decode(self._lines.get())
                assert isinstance(task, Task)
                with self._busy:
                    reply = _run(task, self._session)
                send(reply)
        threading.Event().wait()  # the other thread is ending the process

    def _listen(self, requests: int) -> None:
        """Ends the process when the driver hangs up or dies, even in the middle of a task."""
        try:
            with open(requests, "rb") as reader:
                for line in reader:
                    self._lines.put(line)
            if self._session is not None:
                self._session.examiner.close(gently=self._busy.acquire(blocking=False))
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
            os._exit(0)


def _run(task: Task, session: Session) -> object:
    try:
        session.examiner.renew_time_limit()
        return task.run(session)
    except (CaseError, BackendError) as error:
        return error
    except Exception:
        return RuntimeError(f"a fault in fuzz itself:\n{traceback.format_exc()}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    RunnerProcess().serve(*take_wire())
