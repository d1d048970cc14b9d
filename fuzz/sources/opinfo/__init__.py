"""The samples that PyTorch tests its own operators with."""
