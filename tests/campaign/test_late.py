"""What a campaign investigates first, what it leaves for later, and who finishes that."""

from dataclasses import replace

import pytest
from support import program, spec, tensor

from fuzz.api.finishing import finish
from fuzz.backends.messages import Frame
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Plan
from fuzz.campaign.ledger import Ledger
from fuzz.campaign.loop import run_campaign
from fuzz.campaign.suspects import Promise, Suspect, Suspects
from fuzz.campaign.unfinished import unfinished_causes
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.findings.identity import Identity
from fuzz.findings.leads import lead_in
from fuzz.findings.record import NO_RECORD
from fuzz.findings.symptom import Symptom
from fuzz.findings.trigger import Node, Trigger
from fuzz.reports.details import finished_record, unfinished_record
from fuzz.runner.replies import Filed, Hit
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

CHAIN = program("a = exp(x); b = sin(a); c = tanh(b); d = cos(c); e = relu(d)", x=tensor(3))


def suspect(outcome, op="add", traits=(), line=0):
    frames = (Frame("ops.py", "check", line),) if line else ()
    identity = Identity(Symptom(outcome, exception="Error", frames=frames), Trigger((Node(op, traits),)))
    return Suspect(Hit(None, None, identity), None, lead=lead_in(identity, ""))


def drained(suspects, kinds):
    order = []
    while started := suspects.start_next(kinds):
        suspects.finish(started)
        order.append(started)
    return order


def test_silent_faults_in_ordinary_code_are_reduced_first_and_rare_refusals_last():
    order = [
        suspect(Outcome.VALUE),
        suspect(Outcome.SHAPE, traits=("empty",)),
        suspect(Outcome.ERROR, line=2),  # a known message, raised by another way
        suspect(Outcome.ERROR, line=1),
        *[suspect(Outcome.UNSUPPORTED, "common") for _ in range(2)],
        suspect(Outcome.UNSUPPORTED, "rare"),
    ]
    suspects = Suspects()
    suspects.know(order[3].hit.identity.symptom, NO_RECORD.updated(frames=[("ops.py", "check", 1)]))
    suspects.waiting = order[::-1]
    found = drained(suspects, list(Promise))
    assert found[:4] == order[:4] and found[4].lead.op == "common"


def test_each_kind_waits_once_it_has_had_its_share():
    suspects = Suspects()
    suspects.waiting = [suspect(Outcome.VALUE), suspect(Outcome.UNSUPPORTED)]
    for seconds in (50, 10):
        suspects.finish(suspects.start_next(list(Promise)), seconds)
    assert suspects.kinds_within_share(100) == [Promise.FAMILIAR]
    assert suspects.kinds_within_share(150) == [Promise.NEW, Promise.FAMILIAR]
    assert suspects.kinds_within_share(200) == list(Promise)


@pytest.mark.parametrize("message, is_cheaper", [("no kernel for tanh", True), ("no kernel for relu", False)])
def test_a_lead_saves_runs_and_a_false_one_changes_nothing(examiner, fake_backend, message, is_cheaper):
    lacking = spec("fake:lacks=tanh")
    failure = Identity(examiner.examine(CHAIN, lacking).symptom, trigger_of(CHAIN, run_case(CHAIN)))
    lead = replace(lead_in(replace(failure, symptom=Symptom(Outcome.ERROR, "", "E")), message), symptom=failure.symptom)
    runs, cases = [], []
    for given in (None, lead):
        before = examiner.runs
        cases.append(investigate(examiner, CHAIN, lacking, lead=given).case)
        runs.append(examiner.runs - before)
    assert cases[0] == cases[1] and [step.name for step in cases[0].steps] == ["tanh"]
    assert (runs[1] < runs[0]) == is_cheaper


@pytest.fixture
def left_unfinished(examiner, fake_backend, tmp_path):
    """A folder with two findings of one cause, as a run that had no time for reports leaves it."""
    faulty = spec("fake:raises=tanh")
    plan = Plan((faulty,), tmp_path / "corpus", tmp_path / "results", seed=0, cases=0)
    ledger = Ledger(plan)
    (target,) = ledger.targets
    found = investigate(examiner, CHAIN, faulty)
    record = unfinished_record(examiner, found, [Spec("control")])
    for signature in ("fake-first", "fake-second"):
        case = replace(found.case, finding=replace(found.case.finding, signature=signature))
        waiting = Suspect(Hit(CHAIN, faulty, None), tmp_path / "none")
        filed = Filed(case, record.updated(signature=signature), [])
        ledger.investigated(target, ledger.tally(target, resolve(faulty).status()), waiting, filed)
    ledger.close()
    assert len(unfinished_in(plan)) == 1
    return plan


def unfinished_in(plan):
    return unfinished_causes(Results(plan.results), Corpus(plan.corpus))


def test_a_later_run_writes_one_report_for_a_cause_and_keeps_its_name(left_unfinished):
    plan = replace(left_unfinished, others=(Spec("control"), Spec("libtorch")))
    before = Results(plan.results).current()
    list(run_campaign(plan))
    first, second = Results(plan.results).finding_records().values()
    assert "## Workaround" in first.report and [other.backend for other in first.others] == ["control"]
    assert second.is_unfinished and not unfinished_in(plan)
    assert Results(plan.results).current() == before


def test_a_report_is_written_only_for_the_recorded_release_and_failure(examiner, left_unfinished):
    results, (cause,) = Results(left_unfinished.results), unfinished_in(left_unfinished)
    assert finished_record(examiner, cause.case, spec("fake"), cause.record, ()) is None
    older = replace(cause, record=cause.record.updated(version="0.9"))
    assert list(finish([older, cause], results)) == ["found on fake 0.9 (native); a run on that writes the rest", ""]
    assert not unfinished_in(left_unfinished)
