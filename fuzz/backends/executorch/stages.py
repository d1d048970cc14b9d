"""The names by which the declaration and the worker know the stages. Each delegate has one of its own name."""

LOWER, PORTABLE, XNNPACK, COREML = "lower", "portable", "xnnpack", "coreml"
