"""Runs programs as `python` or `pytest` would, without the seconds that importing torch takes for each.

Arguments are modules to import. Each line of input names a program, whose output goes to a file `said` beside it, and
whose exit status is printed. This file imports nothing of the project's, so a program has none of it either.
"""

import gc
import importlib
import os
import runpy
import sys

if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a library may print as it is imported
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            os.chdir(os.path.dirname(line))
            said = os.open("said", os.O_WRONLY | os.O_CREAT)
            os.dup2(said, 1)
            os.dup2(said, 2)
            if os.path.basename(line).startswith("test_"):
                sys.exit(importlib.import_module("pytest").main(["-q", "-s", "--tb=short"]))
            runpy.run_path(line.rstrip("\n"), run_name="__main__")
            sys.exit()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=replies, flush=True)
