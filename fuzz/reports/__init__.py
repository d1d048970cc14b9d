"""Text for people: reproducers, bug reports, summaries and the dashboard."""
