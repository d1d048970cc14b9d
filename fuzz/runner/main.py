"""A runner process: takes tasks from the driver until the driver is gone."""

import gc
import importlib
import os
import shutil
import sys
import threading
import traceback
import warnings
from multiprocessing.connection import Connection
from typing import Any

from fuzz.backends.spec import BackendError
from fuzz.case.model import CaseError
from fuzz.runner.client import Task


class _Process:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._examiner: Any = None
        self._busy = threading.Lock()

    def serve(self, connection: Connection) -> None:
        threading.Thread(target=self._end_with_driver, daemon=True).start()
        from fuzz.diagnose.examiner import Examiner  # after the thread, since importing torch takes seconds

        self._examiner = Examiner()
        gc.freeze()
        while True:
            try:
                task = connection.recv()
                with self._busy:
                    result = self._run(task)
                connection.send(result)
            except (EOFError, OSError):
                threading.Event().wait()  # the other thread is ending the process

    def _run(self, task: Task) -> Any:
        module, _, name = task.function.rpartition(".")
        try:
            self._examiner.renew_time_limit()
            home = {"probe": "runner.probe", "write_up": "reports.bug_report"}.get(module, f"diagnose.{module}")
            return getattr(importlib.import_module(f"fuzz.{home}"), name)(self._examiner, *task.arguments)
        except (CaseError, BackendError) as error:
            return error
        except Exception:
            return RuntimeError(f"a fault in fuzz itself:\n{traceback.format_exc()}")

    def _end_with_driver(self) -> None:
        os.read(0, 1)
        try:
            if self._examiner is not None:
                self._examiner.close(gently=self._busy.acquire(blocking=False))
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
            os._exit(0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    _Process(sys.argv[2]).serve(Connection(int(sys.argv[1])))
