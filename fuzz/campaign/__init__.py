"""Runs cases: one at a time, through a reduction, or as a campaign. Yields events and prints nothing.

The driver's modules import no torch. All that executes a case is under `inside/`, and runs in a runner process.
"""
