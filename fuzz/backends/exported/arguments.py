"""The keys of a user's dict that are arguments of `torch.export.export`. Standard library only."""

DYNAMIC_SHAPES = "dynamic_shapes"
EXPORT_ARGUMENTS = (DYNAMIC_SHAPES, "strict", "prefer_deferred_runtime_asserts_over_guards")
