"""The tables of lowerings, by the Burn release that first has what a row needs."""

from fuzz.backends.lowering import LoweringTable

SINCE = {13: LoweringTable(), 14: LoweringTable(), 21: LoweringTable(), 22: LoweringTable()}
