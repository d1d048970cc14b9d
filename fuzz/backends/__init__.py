"""Backends: the protocol, the worker process, the registry, and one folder per backend."""
