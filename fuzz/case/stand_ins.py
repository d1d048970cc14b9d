"""The plain ops that the reducer puts in place of a step when any producer, consumer or write would do.

Ending at one form gives one symptom one signature, and a trigger that holds these ops matches any op in their place.
"""

#: In order of preference. The first keeps all information, the second is not arithmetic, the third takes bools.
ELEMENTWISE = ("aten.neg.default", "aten.relu.default", "aten.logical_not.default")
TO_RANK_0 = ("aten.sum.default", "aten.any.default")
IN_PLACE = ("aten.neg_.default", "aten.logical_not_.default")
VIEW = "aten.select.int"

STAND_IN_NAMES = frozenset(op.split(".")[1] for op in (*ELEMENTWISE, *TO_RANK_0, *IN_PLACE, VIEW))
