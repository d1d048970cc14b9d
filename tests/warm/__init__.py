"""Starts commands, runners and workers as forks of a warm parent, which has already imported torch and the backend.

`client` changes `subprocess.Popen`, in pytest and in every process that is forked this way. `server` is the parent.
A fork is a process of its own, with the arguments, environment, working folder and streams that it was given.
It differs from a real start in three ways:

- Its parent is not the process that started it, so `psutil.Process.children` does not list it.
- Libraries are imported before it starts.
- Forks of one parent share a hash seed.

A test that depends on any of these needs the marker `real_processes`. `python -c CODE` starts a real process,
unless a script is among its arguments.
"""
