"""The keys of a user's dict that say how to export. Standard library only."""

NO_GRAD = "no_grad"  # if true, the model is exported and converted under `torch.no_grad()`
DYNAMIC_SHAPES = "dynamic_shapes"
#: The keyword arguments of `torch.export.export`.
EXPORT_ARGUMENTS = (DYNAMIC_SHAPES, "strict", "prefer_deferred_runtime_asserts_over_guards")
