"""What compression did to a model's weights. It observes, and leaves the verdict to its caller."""

from .allowance import Scheme
from .weights import Weight, decoded, is_compressed, weigh

__all__ = ["Scheme", "Weight", "decoded", "is_compressed", "weigh"]
