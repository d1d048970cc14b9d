"""Backends: the protocol, the worker process, the registry, and one module or folder a backend."""
