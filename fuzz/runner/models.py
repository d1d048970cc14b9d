"""The user's model that a runner holds, and the ways in which it is tried."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from fuzz.backends.interface import Interface
from fuzz.backends.registry import complete, find_backend
from fuzz.backends.spec import BackendError, Spec
from fuzz.diagnose import causes
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.model.subject import Subject, subject_of
from fuzz.diagnose.model.survey import survey_model
from fuzz.diagnose.records import Attempt, Progress, Tell
from fuzz.eager.models import PACKAGE, load_model


class Models:
    def __init__(self, examiner: Examiner, tell: Tell) -> None:
        self._examiner, self._tell = examiner, tell
        #: One only, as it holds a reference for each call. It is known by all that it was made from.
        self._last: tuple[tuple[str, ...], Subject] | None = None

    def specs_for(self, target: str, backends: Sequence[Spec], package: str) -> list[Spec]:
        """An option comes from the flag, else from the user's arguments for the converter, else from its default."""
        model = load_model(target)
        package = package or model.settings.get(PACKAGE) or ""
        if package and not (backends := [each for each in backends if _reads(each, package)]):
            raise BackendError("none of these backends takes a finished package of this kind")
        text, specs = {key: _text_of(value) for key, value in model.settings.items()}, []
        for spec in backends:
            backend = find_backend(spec.name)
            ways = backend.model_options(spec, text)
            if model.captured is not None or package:  # the user has chosen how it is captured
                frontend = "export" if isinstance(model.captured, torch.export.ExportedProgram) else "trace"
                ways = [way for way in ways if way.get("frontend", frontend) == frontend] or ways
            own = self._interface(target, spec, package).options
            specs += [complete(spec, dict(own) | way) for way in ways]
        return list({str(spec): spec for spec in specs}.values())

    def survey(self, target: str, spec: Spec, strict: bool, package: str) -> Attempt:
        subject = self.subject(target, spec, package)
        if find_backend(spec.name).takes_models:
            return survey_model(self._examiner, subject, spec, strict, self._tell)
        self._tell(Progress("running its recording"))
        places = subject.recording.places
        attempt = causes.survey(self._examiner, subject.case, spec, strict, list(spec.options), places, self._tell)
        return replace(
            attempt, unchecked=[*dict.fromkeys(subject.unchecked + subject.recording.limits), *attempt.unchecked]
        )

    def subject(self, target: str, spec: Spec, package: str = "") -> Subject:
        package = package or load_model(target).settings.get(PACKAGE) or ""
        interface = self._interface(target, spec, package)
        subject = self._subject(target, spec, package, interface)
        if subject.recording.forgotten and spec.options.get("frontend", "export") in interface.implies_states:
            return self._subject(target, spec, package, replace(interface, states=subject.recording.forgotten))
        return subject

    def _subject(self, target: str, spec: Spec, package: str, interface: Interface) -> Subject:
        key = (target, package, spec.name if find_backend(spec.name).takes_models else "", *interface.states)
        if self._last is None or self._last[0] != key:
            self._tell(Progress("running the model on eager PyTorch"))
            self._last = key, subject_of(target, interface, package)
            self._examiner.hold_model()
        return self._last[1]

    def _interface(self, target: str, spec: Spec, package: str) -> Interface:
        return find_backend(spec.name).interface(load_model(target).settings | ({PACKAGE: package} if package else {}))


def _reads(spec: Spec, package: str) -> bool:
    backend = find_backend(spec.name)
    return backend.takes_models and backend.package_suffix in ("", Path(package).suffix)


def _text_of(value: object) -> str:
    try:
        return repr(value)
    except Exception:  # a library's own object may not print, as coremltools' input without a dtype does not
        return object.__repr__(value)
