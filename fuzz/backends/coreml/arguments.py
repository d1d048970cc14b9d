"""The keys of a user's dict that Core ML takes. Standard library only."""

#: The keyword arguments of `ct.convert`.
CONVERT_ARGUMENTS = (
    "source", "inputs", "outputs", "classifier_config", "minimum_deployment_target", "convert_to", "compute_precision",
    "skip_model_load", "compute_units", "package_dir", "debug", "pass_pipeline", "states",
)  # fmt: skip
