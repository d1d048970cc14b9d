"""The case: its model and its JSON. Imports neither torch nor anything else of ours."""
