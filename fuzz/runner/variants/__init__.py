"""Variants of a finding's case: the programs on which a patch that cures only that case would still fail."""
