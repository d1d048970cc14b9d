"""torch-ttnn: Tenstorrent's backend for `torch.compile`, on the devices of `fuzz.backends.ttnn`."""
