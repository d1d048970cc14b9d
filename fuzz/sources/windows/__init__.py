"""Windows: a few connected steps cut from a real model, with small sizes."""
