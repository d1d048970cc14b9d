"""The parts of a regression test for coremltools: its text, and the helpers that it carries."""
