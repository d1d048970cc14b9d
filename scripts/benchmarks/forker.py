"""Runs programs as `python PROGRAM` would, without the seconds that importing torch takes for each.

Arguments are modules to import. Each line of input names a program, whose output goes to a file `said` beside it, and
whose exit status is printed. This file imports nothing of the project's, so a program has none of it either.
"""

import importlib
import os
import runpy
import sys

if __name__ == "__main__":
    for module in sys.argv[1:]:
        importlib.import_module(module)
    for line in sys.stdin:
        if not (child := os.fork()):
            os.chdir(os.path.dirname(line))
            said = os.open("said", os.O_WRONLY | os.O_CREAT)
            os.dup2(said, 1)
            os.dup2(said, 2)
            runpy.run_path(line.rstrip("\n"), run_name="__main__")
            sys.exit()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
