"""Hypothesis strategies that build a case step by step, running each step on eager PyTorch."""
