"""Carries out tasks, and holds what lasts between them: the workers, and what a campaign knows."""

from dataclasses import replace

from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import BUGS
from fuzz.diagnose import causes, identify, uses
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import located
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.mend.attempts import mend_case, mend_model
from fuzz.diagnose.records import Attempt, Coincidence, Found, Tell, Unstable
from fuzz.diagnose.use_records import Trial, Uses
from fuzz.diagnose.user_data import with_made_up_data, without_numbers
from fuzz.eager.run import run_case
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.result import Depth, Result
from fuzz.oracle.verdict import Verdict
from fuzz.reports import bug_report
from fuzz.reports.details import details_of, elsewhere
from fuzz.runner import aimed, conformance, drawing, probe, tasks
from fuzz.runner.aim import Menu
from fuzz.runner.models import Models
from fuzz.runner.replies import Filed, Inherited, Probed
from fuzz.runner.reuse import Reuse


class Session:
    def __init__(self, tell: Tell) -> None:
        self.examiner, self.tell = Examiner(), tell
        self._models = Models(self.examiner, tell)
        self._known: dict[str, Knowledge] = {}
        self._reuse: dict[str, Reuse] = {}

    def validate(self, task: tasks.Validate) -> None:
        run_case(task.case)

    def replay(self, task: tasks.Replay) -> Result:
        self.examiner.share_imports()
        result, found = identify.replayed(self.examiner, task.case, task.spec, task.strict, task.path)
        if task.case.may_hold_user_data:
            result = replace(result, detail=without_numbers(result.detail))
        if not result.is_finding or task.depth == Depth.NAME:
            return result
        found = located(self.examiner, found)
        assert found.case.finding is not None
        result = replace(result, family=found.case.finding.family)
        if task.depth != Depth.DETAILS or not result.is_recorded or task.case.may_hold_user_data:
            return result
        made_up = task.case.finding.made_up_data if task.case.finding else None
        finding = replace(found.case.finding, made_up_data=made_up)
        return replace(result, refreshed=(finding, details_of(self.examiner, found)))

    def make_up_data(self, task: tasks.MakeUpData) -> Case | None:
        result, found = identify.replayed(self.examiner, task.case, task.spec)
        if not result.is_finding:
            return None
        case = with_made_up_data(self.examiner, found).case
        return None if case.may_hold_user_data else case

    def reproduce(self, task: tasks.Reproduce) -> tuple[Verdict, str]:
        return bug_report.repro(self.examiner, task.case, task.spec, task.as_issue)

    def investigate(self, task: tasks.Investigate) -> Filed | Inherited | Unstable | Coincidence | None:
        found = investigate(self.examiner, task.case, task.spec, fixed=task.fixed)
        if not isinstance(found, Found):
            return found
        if task.aim and task.aim.base:
            if isinstance(own := aimed.against_base(self.examiner, found, task.case, task.spec, task.aim), Inherited):
                return own
            found = own
        others = [elsewhere(self.examiner, found.case, it) for it in task.others if found.verdict.outcome in BUGS]
        blamed = probe.blamed_keys(task.case, task.spec, found.case)
        return Filed(found.case, details_of(self.examiner, found) | {"others": others}, blamed)

    def learn(self, task: tasks.Learn) -> None:
        self._known.setdefault(str(task.given), Knowledge()).extend(task.knowledge)

    def probe(self, task: tasks.Probe) -> Probed:
        reuse = self._reuse.setdefault(str(task.given), Reuse())
        return probe.probe(self.examiner, task, self._known[str(task.given)], reuse)

    def list_choices(self, task: tasks.ListChoices) -> Menu:
        return drawing.menu_for(task.given, task.ops)

    def generate(self, task: tasks.Generate) -> list[Case]:
        return [drawing.case_for(task.given, task.seed, index, task.ops) for index in task.indices]

    def list_ops(self, task: tasks.ListOps) -> list[str]:
        return drawing.generated_ops(task.wanted)

    def list_uses(self, task: tasks.ListUses) -> Uses:
        return uses.isolate(task.model)[0]

    def try_use(self, task: tasks.TryUse) -> Trial:
        return uses.try_use(self.examiner, uses.isolate(task.model)[1][task.place], task.spec)

    def check_backend(self, task: tasks.CheckBackend) -> list[str]:
        return conformance.check(self.examiner, task.spec, task.cases)

    def survey_case(self, task: tasks.SurveyCase) -> Attempt:
        return causes.survey(self.examiner, task.case, task.spec, task.strict, task.fixed, {}, self.tell)

    def mend(self, task: tasks.Mend) -> Attempt:
        of = task.survey
        if isinstance(of, tasks.SurveyCase):
            return mend_case(self.examiner, of.case, of.spec, task.attempt, self.tell)
        subject = self._models.subject(of.model, of.spec, of.package)
        return mend_model(self.examiner, subject, of.spec, task.attempt, task.draft, self.tell)

    def load_model(self, task: tasks.LoadModel) -> list[Spec]:
        return self._models.specs_for(task.model, task.backends, task.package)

    def survey_model(self, task: tasks.SurveyModel) -> Attempt:
        return self._models.survey(task.model, task.spec, task.strict, task.package)
