"""ExecuTorch: its portable kernels, and its delegates for XNNPACK and Core ML."""
