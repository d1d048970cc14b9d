"""Guesses the faulty step from what a failure says, before any reduction. A guess only saves runs."""

import re
from dataclasses import dataclass

from fuzz.findings.identity import Identity
from fuzz.findings.symptom import Symptom


@dataclass(frozen=True)
class Lead:
    """The step that may show this symptom by itself."""

    symptom: Symptom
    place: int  # its index among the case's steps
    op: str


def lead_in(failure: Identity, message: str) -> Lead | None:
    """The step whose op the message or a frame names. Of several, the longest name is the least likely to be prose."""
    symptom, steps = failure.symptom, failure.trigger.steps
    if not (symptom.exception or symptom.named):
        return None
    text = " ".join([message, symptom.function, *(frame.function for frame in symptom.frames)])
    words = {word.strip("_") for word in re.findall(r"\w+", text)}
    named = [step for step in steps if step.op.strip("_") in words or len(steps) == 1]
    step = max(named, key=lambda step: len(step.op), default=None)
    return Lead(symptom, step.place, step.op) if step else None
