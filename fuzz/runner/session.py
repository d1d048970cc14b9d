"""What the driver can ask of a runner. A session keeps the workers and a campaign's knowledge between tasks."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.document import to_line
from fuzz.case.model import Case
from fuzz.case.origin import model_of
from fuzz.diagnose import identify, uses
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import located
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.mend.attempts import fix_case, fix_model
from fuzz.diagnose.records import Attempt, Coincidence, Investigation, ModelFile, Tell, Unstable
from fuzz.diagnose.survey import survey
from fuzz.diagnose.use_records import UseResult, Uses
from fuzz.diagnose.user_data import with_made_up_data, without_numbers
from fuzz.eager.models import load_model
from fuzz.eager.run import run_case
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.leads import Lead
from fuzz.findings.record import FindingRecord
from fuzz.findings.result import Depth, Result
from fuzz.oracle.verdict import Verdict
from fuzz.reports import bug_report
from fuzz.reports.details import finished_record, record_of, unfinished_record
from fuzz.runner import aimed, conformance, drawing, patch_trial, probe, sweeping
from fuzz.runner.aim import PLAIN, Aim, Choice, Menu
from fuzz.runner.listed_cells import GridOps, ListedCell
from fuzz.runner.models import ModelCache, model_specs
from fuzz.runner.novelty import Drawn, Novelty
from fuzz.runner.packing import Packer
from fuzz.runner.replies import Filed, Inherited, Probed
from fuzz.runner.reuse import Reuse
from fuzz.runner.trials import BaseFailure, Trial
from fuzz.runner.variants.draw import Variants

_BEYOND_ANY_INDEX = 2**40  # a redraw of case i is case i + this, which no campaign reaches


class Session:
    """A parameter called `given` is a spec with only the options that the user fixed. Any other spec has them all.

    Options named in a parameter called `fixed` are not reduced.
    """

    def __init__(self, tell: Tell) -> None:
        self.examiner, self._tell = Examiner(), tell
        self._models = ModelCache(self.examiner, tell)
        self._known: dict[str, Knowledge] = {}
        self._reuse: dict[str, Reuse] = {}
        self._novelty: dict[str, Novelty] = {}
        self._packers: dict[str, Packer] = {}
        self._variants: dict[str, Variants] = {}

    def validate(self, case: Case) -> None:
        """Raises `CaseError` if eager rejects the case."""
        run_case(case)

    def replay(self, case: Case, spec: Spec, strict: bool, path: Path | None, depth: Depth) -> Result:
        self.examiner.share_imports()
        result, found = identify.replayed(self.examiner, case, spec, strict, path)
        if case.may_hold_user_data:
            result = replace(result, detail=without_numbers(result.detail))
        if not result.is_finding or depth == Depth.NAME:
            return result
        found = located(self.examiner, found)
        assert found.case.finding is not None
        result = replace(result, family=found.case.finding.family)
        if depth != Depth.DETAILS or not result.is_recorded or case.may_hold_user_data:
            return result
        made_up = case.finding.made_up_data if case.finding else None
        finding = replace(found.case.finding, made_up_data=made_up)
        return replace(result, refreshed=(finding, record_of(self.examiner, found)))

    def make_up_data(self, case: Case, spec: Spec) -> Case | None:
        """The case with made-up data on which it fails in the same way. None if there is none, or it does not fail."""
        result, found = identify.replayed(self.examiner, case, spec)
        if not result.is_finding:
            return None
        case = with_made_up_data(self.examiner, found).case
        return None if case.may_hold_user_data else case

    def reproduce(self, case: Case, spec: Spec, as_issue: bool) -> tuple[Verdict, str]:
        """A standalone program, or a whole bug report."""
        return bug_report.repro(self.examiner, case, spec, as_issue)

    def investigate(
        self,
        case: Case,
        spec: Spec,
        others: tuple[Spec, ...] = (),
        fixed: tuple[str, ...] = (),
        aim: Aim | None = None,
        lead: Lead | None = None,
    ) -> Filed | Inherited | Unstable | Coincidence | None:
        """Turns a failing case into a finding with its cause and rank. None if it does not fail.

        Its remedy, its report and its runs on the `others` are left to `finish`.
        """
        found = investigate(self.examiner, case, spec, fixed=fixed, lead=lead)
        if not isinstance(found, Investigation):
            return found
        if aim and aim.base:
            if isinstance(own := aimed.against_base(self.examiner, found, case, spec, aim), Inherited):
                return own
            found = own
        blamed = probe.blamed_keys(case, spec, found.case)
        return Filed(found.case, unfinished_record(self.examiner, found, others), blamed)

    def finish(self, case: Case, spec: Spec, record: FindingRecord, others: tuple[Spec, ...]) -> FindingRecord | None:
        """The record with all that `investigate` left out. None if the case no longer fails as recorded."""
        return finished_record(self.examiner, case, spec, record, others)

    def failure_on_base(self, case: Case, base: Spec) -> BaseFailure | None:
        return patch_trial.failure_on_base(self.examiner, case, base)

    def try_patch(
        self, case: Case, spec: Spec, aim: Aim, to_cure: Sequence[BaseFailure], closely: bool = False
    ) -> Trial:
        return patch_trial.try_patch(self.examiner, case, spec, aim, to_cure, closely)

    def vary(self, case: Case, spec: Spec, fixed: tuple[str, ...], seed: int, index: int) -> tuple[Case, Spec] | None:
        """A variant of the case that this session has not given before, with its options."""
        self.examiner.renew_time_limit()
        if (key := to_line(case)) not in self._variants:
            self._variants[key] = Variants(case, spec, fixed)
        return self._variants[key].draw(seed, index)

    def warm_up(self, given: Spec) -> None:
        """Starts every worker that a campaign on this backend needs."""
        for backend in resolve(given).one_for_each_launch():
            self.examiner.start(backend)

    def learn(self, given: Spec, knowledge: Knowledge) -> None:
        """Adds to what later probes of this backend know."""
        self._known.setdefault(str(given), Knowledge()).extend(knowledge)

    def probe(
        self,
        given: Spec,
        seed: int,
        index: int,
        ops: tuple[str, ...] = (),
        choice: Choice = PLAIN,
        aim: Aim | None = None,
        may_hold: bool = False,
    ) -> dict[int, Probed]:
        """Generates one case of a campaign. Returns the cases that have now run, by index.

        With `may_hold`, this one may wait for a pack, and be among those that a later call returns.
        """
        started, salt = time.monotonic(), f"{seed}/{index}"
        knowledge, reuse = self._known[str(given)], self._reuse.setdefault(str(given), Reuse())
        packer = self._packers.setdefault(str(given), Packer(self.examiner, knowledge))
        novelty = self._novelty.setdefault(str(given), Novelty())

        def draw(redraw: int, options: Mapping[str, str]) -> Drawn:
            narrowed = replace(choice, options={**choice.options, **options})
            return drawing.drawn(given, seed, index + redraw * _BEYOND_ANY_INDEX, ops, narrowed)

        with packer.emptied_on_error():
            case, spec = reuse.next(salt) or novelty.pick(draw, is_steered=bool(choice.theme) and not aim)
            if aim:  # never packed, since the passes and lines that ran must be this case's
                probed = aimed.probe_aimed(self.examiner, case, spec, knowledge, aim)
                done = {index: replace(probed, seconds=time.monotonic() - started, model=model_of(case))}
            else:
                done = packer.add(index, case, spec, salt, may_hold, started)
            if index in done:
                reuse.note(case, spec, done[index])
        return done

    def probe_cell(self, given: Spec, index: int, cell: ListedCell, may_hold: bool) -> dict[int, Probed]:
        """As `probe`, for a cell of the grid. It runs just as it is, with no other inputs."""
        started, knowledge = time.monotonic(), self._known[str(given)]
        packer = self._packers.setdefault(str(given), Packer(self.examiner, knowledge, further_inputs=False))
        with packer.emptied_on_error():
            if cell.pickled is None:
                return {index: sweeping.probe_dense_cell(self.examiner, given, cell, knowledge)}
            return packer.add_program(index, sweeping.swept_case(cell.pickled), cell.key, may_hold, started)

    def probe_held(self, given: Spec) -> dict[int, Probed]:
        """Runs some of the cases that wait for a pack."""
        with (packer := self._packers[str(given)]).emptied_on_error():
            return packer.run_fullest()

    def list_choices(self, given: Spec, ops: tuple[str, ...] = ()) -> Menu:
        return drawing.menu_for(given, ops)

    def list_grid(self, given: Spec, ops: tuple[str, ...] = ()) -> GridOps:
        """Raises `NoLowering` if the backend's grid has none of `ops`."""
        return sweeping.ops_in_grid(given, ops)

    def list_cells(self, given: Spec, op: str) -> list[ListedCell]:
        self.examiner.renew_time_limit()
        return sweeping.listed_cells(given, op)

    def generate(self, given: Spec | None, seed: int, indices: range, ops: tuple[str, ...] = ()) -> list[Case]:
        return [drawing.case_for(given, seed, index, ops) for index in indices]

    def list_ops(self, wanted: tuple[str, ...] = ()) -> list[str]:
        """Every op that is generated. Raises `CaseError` for a name in `wanted` that is not."""
        return drawing.generated_ops(wanted)

    def list_uses(self, model: str) -> Uses:
        """Records a model, and returns its distinct uses of ops."""
        return uses.isolate(model)[0]

    def try_use(self, model: str, index: int, spec: Spec) -> UseResult:
        """Tries one of those uses. Their values stay in the runner, so a new runner records the model again."""
        return uses.try_use(self.examiner, uses.isolate(model)[1][index], spec)

    def check_backend(self, spec: Spec, cases: int) -> list[str]:
        """The ways in which a backend breaks the protocol."""
        return conformance.check(self.examiner, spec, cases)

    def load_model(self, model: ModelFile, backends: tuple[Spec, ...]) -> list[Spec]:
        """Every way in which the model is to be tried on these backends."""
        load_model(model.target)
        self.examiner.note_weights(model.target, backends)
        return model_specs(model, backends)

    def survey(self, target: Case | ModelFile, spec: Spec, strict: bool, fixed: tuple[str, ...]) -> Attempt:
        """Finds every cause of failure on one backend. Each is also sent to the driver as soon as it is known."""
        if isinstance(target, Case):
            return survey(self.examiner, target, spec, strict=strict, fixed=fixed, tell=self._tell)
        source = self._models.source(target, spec)
        return survey(self.examiner, source.case, spec, source, strict, tell=self._tell)

    def find_remedies(
        self,
        target: Case | ModelFile,
        spec: Spec,
        attempt: Attempt,
        draft: Path | None,
        known: dict[str, str] | None = None,
    ) -> Attempt:
        """Adds remedies to what `survey` returned. With `draft`, a model's fix script is written and tried there.

        `known` has a sentence on each cause that has a public report or a fix, by its family.
        """
        if isinstance(target, Case):
            return fix_case(self.examiner, target, spec, attempt, self._tell)
        return fix_model(
            self.examiner, self._models.source(target, spec), spec, attempt, draft, self._tell, known or {}
        )
