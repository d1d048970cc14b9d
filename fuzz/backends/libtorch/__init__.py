"""LibTorch: TorchScript's C++ executor, with its own symbolic autodiff."""
