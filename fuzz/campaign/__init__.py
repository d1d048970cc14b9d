"""Schedules a campaign: the loop, steering, lanes and clusters. It yields events, and imports no torch."""
