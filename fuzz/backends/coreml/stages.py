"""The names by which the declaration and the worker know the stages."""

CAPTURE, CONVERT, OPTIMISE, COMPRESS, PREDICT = "capture", "convert", "optimise", "compress", "predict"
