"""The dashboard: the data that it is given, and its HTML, style and scripts."""
