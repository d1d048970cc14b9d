"""Records the samples that PyTorch tests its own operators with."""
