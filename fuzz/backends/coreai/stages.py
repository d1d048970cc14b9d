"""The names by which the declaration and the worker know the stages."""

CONVERT, COMPILE, RUN = "convert", "compile", "run"
