"""The process that executes cases, and the driver's handle on it."""
