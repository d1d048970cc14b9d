"""The process that executes cases, and the typed tasks that the driver gives it."""
