"""The worker's entry: chooses which coremltools to import, then imports the rest."""

from fuzz.backends.coreml.checkout import import_checkout

import_checkout()

from fuzz.backends.coreml.worker import Converter  # noqa: E402

__all__ = ["Converter"]
