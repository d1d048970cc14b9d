"""The keys of a user's dict that ExecuTorch takes, named as in its own API. Standard library only."""

#: The keyword arguments of `to_edge_transform_and_lower`.
LOWERING_ARGUMENTS = ("transform_passes", "partitioner", "constant_methods", "compile_config", "generate_etrecord")
CONFIG = "config"  # the argument of `to_executorch`
COMPILE_CONFIG = "compile_config"
METHOD = "method"  # which method of a finished .pte to compare with the module
