"""`fuzz.cases`: the generator as a Hypothesis strategy, for other people's tests."""

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from hypothesis import strategies as st

from fuzz.backends.registry import find_backend, resolve
from fuzz.backends.spec import NoLowering, Spec
from fuzz.case.document import to_line
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Role
from fuzz.case.profile import Profile
from fuzz.case.reading import parse_case
from fuzz.eager.run import run_case
from fuzz.eager.uninitialised import is_unpredictable
from fuzz.reducer.edits import keep_steps, renamed, with_tensors
from fuzz.sources.draw import NothingToGenerate, ops_named
from fuzz.sources.generator.choices import Choices
from fuzz.sources.generator.drawn import Drawn
from fuzz.sources.generator.strategy import build_case, quietly, themes_of
from fuzz.sources.generator.table import OPS

_THEME_SLOTS = 200  # shares are rounded to this many parts


def cases(backend: str | Spec | None = None, ops: str | Iterable[str] | None = None) -> st.SearchStrategy[Case]:
    """A Hypothesis strategy for cases that eager PyTorch accepts. It runs eager in this process.

    `backend` is written as for `--backend`, and need not be installed. It selects the kinds of case that a campaign
    generates for that backend. With `ops`, such as `["cumsum", "add.Tensor"]`, each case has one of those ops.
    Ops with random or uninitialised results appear only if `ops` names them.

    Cases shrink towards few steps, low ranks, small sizes, and plain data and arguments.

    Raises `BackendError` for a misspelled backend or option, and `CaseError` for an op that is not generated.
    """
    if not (backend is None or isinstance(backend, (str, Spec))):
        raise TypeError(f'backend must be one name, such as "coreml", not {backend!r}')
    spec = Spec.parse(backend) if isinstance(backend, str) else backend
    if spec and spec.release == "latest":
        spec = replace(spec, release=[None, *find_backend(spec.name).releases()][-1])
    profile = Profile() if spec is None else resolve(spec).profile()
    if ops is not None:
        profile = replace(profile, focus=_focus(ops, spec, profile))
    if profile.modules or profile.packed_sequences or profile.between_layers:
        importlib.import_module("torch._dynamo")  # else the first layer would, and fail Hypothesis's check of speed
    shares = sorted(themes_of(profile).items(), key=lambda item: item[0] != "chain")  # the simplest comes first
    themes = [theme for theme, share in shares for _ in range(max(1, round(share * _THEME_SLOTS)))]

    @st.composite
    def cases(draw: st.DrawFn) -> Case | None:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            return _case(Choices(Drawn(draw)), profile, themes)

    return cases().filter(_exists)  # type: ignore[return-value]


def _focus(ops: str | Iterable[str], spec: Spec | None, profile: Profile) -> frozenset[str]:
    names = list(ops) if isinstance(ops, Iterable) and not isinstance(ops, str) else [ops]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'ops must be names, such as ["add", "cumsum"], not {ops!r}')
    if not names:
        raise CaseError("ops: name at least one op, or pass None for all of them")
    focus: set[str] = set()
    for name in names:
        try:
            overloads = ops_named([name]).intersection(OPS)
        except NothingToGenerate as error:
            raise CaseError(f"ops: {error}") from None
        if not overloads:
            raise CaseError(f'ops: "{name}" is not an op that is generated: campaigns have only recorded samples of it')
        if spec and profile.ops is not None and not (overloads := overloads & profile.ops):
            raise NoLowering(f"{spec.name} has no lowering for {name}")
        focus |= overloads
    return frozenset(focus)


def _exists(case: Case | None) -> bool:
    return case is not None


def _case(choices: Choices, profile: Profile, themes: Sequence[str]) -> Case | None:
    # These come first, where a change to a step's own decisions cannot move them.
    kept = [choices.chooser.detail(1) for _ in range(profile.max_steps)]
    case = build_case(choices.chooser, replace(profile, theme=choices.pick(themes)))
    if case and not profile.is_narrow:  # else the backend needs the very layer or input that the theme made
        with quietly():
            case = _without_steps(case, {index for index, keep in enumerate(kept) if not keep}, profile)
    if case is None or any(is_unpredictable(step.name) and step.op not in profile.focus for step in case.steps):
        return None
    return case if profile.is_narrow else renamed(case)


def _without_steps(case: Case, deleted: set[int], profile: Profile) -> Case | None:
    """Deletes steps, and makes their results leaves. That works in any theme, and leaves the later steps as they are.

    One step always stays, with an op of the profile's focus if it has one. None if the rest does not suit the profile.
    """
    wanted = [index for index, step in enumerate(case.steps) if not profile.focus or step.op in profile.focus]
    if not wanted:
        return None
    kept = set(range(len(case.steps))) - deleted
    if kept.isdisjoint(wanted):
        kept.add(wanted[-1])
    if len(kept) == len(case.steps):
        return case
    cut = keep_steps(case, run_case(case), kept)
    new = {name: tensor for name, tensor in cut.tensors.items() if name not in case.tensors}
    if not {tensor.dtype for tensor in new.values()} <= {*profile.dtypes, *(x.dtype for x in case.tensors.values())}:
        return None
    if not profile.scalar_inputs:
        unfed = {name: x for name, x in new.items() if not (x.shape and x.size)}
        cut = with_tensors(cut, {name: replace(tensor, role=Role.CONSTANT) for name, tensor in unfed.items()})
    try:
        eager = run_case(parse_case(to_line(cut)))
    except CaseError:
        return None
    writes_to_a_leaf = any(eager.values[name]._version for name in cut.tensors if name not in cut.states)
    return None if writes_to_a_leaf or any(kind(eager.types[name].dtype) == "complex" for name in cut.outputs) else cut
