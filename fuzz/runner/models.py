"""The user's model that a runner holds, and the ways in which it is tried."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fuzz.backends.interface import EXPORT, TRACE, Interface
from fuzz.backends.registry import ResolvedBackend, complete, resolve
from fuzz.backends.spec import Spec, UnreadPackage
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.model.keys import require_known_keys
from fuzz.diagnose.model.other_paths import with_other_paths
from fuzz.diagnose.model.source import ModelSource, load_source
from fuzz.diagnose.records import ModelFile, StatusLine, Tell
from fuzz.eager.models import PACKAGE, load_model


def model_specs(file: ModelFile, given: Sequence[Spec]) -> list[Spec]:
    """An option comes from the flag, else from the user's arguments for the converter, else from its default."""
    model, file = load_model(file.target), _with_package(file)
    backends = list(map(resolve, given))
    require_known_keys(model.settings, backends)
    if file.package:
        backends = [backend for backend in backends if backend.declared.reads_package(file.package)]
        if not backends:
            raise UnreadPackage
    settings, specs = {key: _safe_repr(value) for key, value in model.settings.items()}, []
    for backend in backends:
        choices = backend.model_options(settings)
        if model.captured is not None or file.package:  # the user has chosen how it is captured
            method = EXPORT if isinstance(model.captured, torch.export.ExportedProgram) else TRACE
            option = backend.declared.capture_option
            choices = [choice for choice in choices if choice.get(option, method) == method] or choices
        from_settings = dict(_interface(file, backend).options)
        specs += [complete(backend.given, from_settings | choice) for choice in choices]
    return list({str(spec): spec for spec in specs}.values())


class ModelCache:
    """Keeps the source of the last model only, since a source holds eager's results for every call."""

    def __init__(self, examiner: Examiner, tell: Tell) -> None:
        self._examiner, self._tell = examiner, tell
        self._last: tuple[tuple[str, ...], ModelSource] | None = None  # with all that it was made from, as its key
        self._by_method: dict[str, ModelSource] = {}  # that source, with the calls that each capture method needs

    def source(self, file: ModelFile, spec: Spec) -> ModelSource:
        file, backend = _with_package(file), resolve(spec)
        interface = _interface(file, backend)
        source = self._load(file, backend, interface)
        if source.recording.forgotten and backend.capture_method() in interface.implies_states:
            source = self._load(file, backend, replace(source.interface, states=source.recording.forgotten))
        method = backend.capture_method() if backend.declared.takes_models else ""
        if method not in self._by_method:
            self._by_method[method] = with_other_paths(source, method)
        return replace(self._by_method[method], min_snr=file.min_snr)

    def _load(self, file: ModelFile, backend: ResolvedBackend, interface: Interface) -> ModelSource:
        key = (file.target, file.package, backend.name if backend.declared.takes_models else "", *interface.states)
        if self._last is None or self._last[0] != key:
            self._tell(StatusLine("running the model on eager PyTorch"))
            if interface.for_model:
                interface = replace(interface.for_model(interface, load_model(file.target)), for_model=None)
            self._last = key, load_source(file.target, interface, file.package, backend.declared.takes_models)
            self._by_method = {}
            self._examiner.hold_model()
        return self._last[1]


def _with_package(file: ModelFile) -> ModelFile:
    """Without `--package`, the model's own settings may name one."""
    return replace(file, package=file.package or load_model(file.target).settings.get(PACKAGE) or "")


def _interface(file: ModelFile, backend: ResolvedBackend) -> Interface:
    settings = load_model(file.target).settings
    return backend.declared.interface(settings | {PACKAGE: file.package} if file.package else settings)


def _safe_repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:  # a library's own object may fail to print
        return object.__repr__(value)
