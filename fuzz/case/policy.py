"""What counts as a fault. A campaign looks for bugs in a backend, while a user asks whether their model works."""

from dataclasses import dataclass

from fuzz.case.model import USER_MODEL, Case

#: In decibels: noise of a tenth of the signal. Healthy models in fp16 have 35 to 70.
DEFAULT_MIN_SNR = 20.0


@dataclass(frozen=True)
class Policy:
    """Each default is the answer for a generated case."""

    #: torch's own trace or export is wrong. That is not the backend's bug, but it still breaks a model.
    blames_capture: bool = False
    #: The program is past a documented limit. The outcome is then `unsupported`, and not `skipped`.
    blames_limits: bool = False
    #: Any overflow that spoils a result counts, and not only one that the backend introduced.
    blames_any_overflow: bool = False
    #: Rounding counts if it leaves an output too noisy, or changes a whole number.
    blames_rounding: bool = False
    #: The backend also converts in full precision, where rounding cannot hide a small fault.
    asks_for_full_precision: bool = False
    #: A weight may be compressed in a way for which no scheme gives a bound, such as with the user's own palette.
    allows_own_compression: bool = False
    #: The program can be as large as a real model, so 64 reruns in float64 may cost too much.
    may_be_large: bool = False
    #: It passes only if its values were compared, and the accuracy of each output is reported.
    needs_values: bool = False
    #: Its inputs and outputs are the user's, so a complex one is never split into real parts to suit a backend.
    keeps_interface: bool = False
    #: A step that the harness cannot give to the backend is reported as unchecked, and the other steps are checked.
    skips_unlowered_steps: bool = False


FOR_A_CASE = Policy()
FOR_A_MODEL = Policy(
    blames_capture=True,
    blames_limits=True,
    blames_any_overflow=True,
    blames_rounding=True,
    asks_for_full_precision=True,
    allows_own_compression=True,
    may_be_large=True,
    needs_values=True,
    keeps_interface=True,
    skips_unlowered_steps=True,
)


def policy_for(case: Case) -> Policy:
    """A case that was cut from a user's model is judged as a model, even without the model's source."""
    return FOR_A_MODEL if case.origin == USER_MODEL else FOR_A_CASE
