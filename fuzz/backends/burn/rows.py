"""The tables of lowerings, by the Burn release that first has what a row needs."""

from fuzz.backends.lowering import Table

SINCE = {13: Table(), 14: Table(), 21: Table(), 22: Table()}
