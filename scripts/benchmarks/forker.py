"""Runs programs as `python` or `pytest` would, without the seconds that importing torch takes for each.

The arguments are modules to import once. Each line of input names a program to run in a fork. The program's output goes
to `output.txt` beside it, and its exit status is printed. This file imports nothing from `fuzz`, so the programs run
without it.
"""

import gc
import importlib
import os
import resource
import runpy
import sys

CPU_SECONDS = 120  # then a program that hangs gets SIGXCPU

if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a library may print as it is imported
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, resource.RLIM_INFINITY))
            os.chdir(os.path.dirname(line))
            output = os.open("output.txt", os.O_WRONLY | os.O_CREAT)
            os.dup2(output, 1)
            os.dup2(output, 2)
            if os.path.basename(line).startswith("test_"):
                sys.exit(importlib.import_module("pytest").main(["-q", "-s", "--tb=short"]))
            runpy.run_path(line.rstrip("\n"), run_name="__main__")
            sys.exit()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=replies, flush=True)
