"""From a failure to its cause: reduce, confirm, locate. It needs torch, so it runs in a runner."""
