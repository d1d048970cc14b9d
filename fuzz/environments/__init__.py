"""Cached installs of other releases. Knows no backend."""
