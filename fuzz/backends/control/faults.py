"""Faults to inject into one op's result."""

import os
import signal
import time

import torch


class InjectedError(BaseException):
    """Not an `Exception`, which would be taken for eager rejecting the program."""


def inject(fault: str, size: float, result: torch.Tensor) -> torch.Tensor:
    if fault == "raise":
        raise InjectedError("the injected fault")
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    allocations = []
    while fault in ("hang", "memory"):
        allocations.append(torch.ones(2**25 if fault == "memory" else 0))
        time.sleep(0.01)
    if fault == "axis":
        return result[0] if result.dim() and len(result) else result
    if not result.is_floating_point() or not result.numel():
        return result
    if fault == "scale":
        return result * (1 + size)
    if fault == "element":
        error = torch.zeros_like(result, memory_format=torch.contiguous_format)
        error.view(-1)[-1] = size * max(1, abs(result.reshape(-1)[-1].item()))
        return result + error
    if fault == "backward" and result.requires_grad:
        result = result.clone()
        result.register_hook(lambda gradient: gradient * (1 + size))
    return result
