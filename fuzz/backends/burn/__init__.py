"""Burn: ATen steps are lowered to calls of its public `Tensor` API, which the crate in `crate/` makes."""
