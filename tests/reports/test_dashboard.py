"""In real Chromium, from a file."""

import json
import shlex
import shutil
import time
from dataclasses import replace

import msgspec
import pytest
from benchmarks.page import CHROMIUM
from playwright.sync_api import expect
from support import ROOT, fuzz_here, json_lines, needs, program, tensor

from fuzz.case.model import Finding
from fuzz.findings import rank
from fuzz.findings.record import FindingRecord
from fuzz.reports.dashboard import write_dashboard
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results
from fuzz.store.triage import Triage

HOSTILE = "</script><img src=x onerror='document.title=1'>" + "long" * 60
FRAMES = (
    '  File "coremltools/ops.py", line 7, in neg\n  File "fuzz/backends/coreml/passes.py", line 1, in _apply\n' * 30
)
pytestmark = needs("Chromium", CHROMIUM)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The committed results, and their page."""
    results = shutil.copytree(ROOT / "results", tmp_path_factory.mktemp("stored") / "results")
    return Results(results), write_dashboard(Results(results), Corpus(ROOT / "corpus"))


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Real ones: a fault in tanh; the next night it is fixed and sin has one; then somebody's short run."""
    folder, flags = tmp_path_factory.mktemp("nights"), ("--seed", 1, "--jobs", 1, "--no-compare")
    for fault, op in (("raise", "tanh"), ("scale", "sin")):
        for case in folder.glob("corpus/*.json"):  # a replay takes the fault from the case, so this is the fix
            case.write_text(case.read_text().replace("fault=raise", "fault=none"))
        backend = f"control:fault={fault},op={op},precision=fp32"
        fuzz_here("nightly", "--no-commit", "-b", backend, "--ops", op, "--cases", 5, *flags, cwd=folder, status=1)
        time.sleep(1)  # runs that start in the same second count as one
    fuzz_here("run", "-b", "control", "--ops", "relu", "--cases", 1, *flags, cwd=folder)
    fuzz_here("report", cwd=folder, status=0)
    return folder / "results/index.html"


@pytest.fixture
def small(tmp_path):
    """Three causes. The one in `neg` has two findings, and a message that is markup."""
    results, corpus = Results(tmp_path / "results"), Corpus(tmp_path / "corpus")
    for name, op, outcome in (
        ("a", "neg", "error"),
        ("b", "neg", "error"),
        ("c", "sin", "value"),
        ("d", "cos", "shape"),
    ):
        summary = f"ValueError: {HOSTILE}" if outcome == "error" else "t is wrong"
        finding = Finding("coreml", "9.0", outcome, name, op, op, summary, evidence="interpreter")
        case = replace(program(f"t = {op}(x)", x=tensor(2, data=[0.25, -7.0])), finding=finding)
        error = f"{FRAMES}{summary}\nits second line" if outcome == "error" else ""
        record = FindingRecord().updated(report=f"# old title\n\nthe report of {name}", error=error)
        results.describe(corpus.add(case), record)
    run = {"run": "1", "started": "2026-01-01T00:00:00Z", "backend": "coreml", "seconds": 1, "cases": 9}
    results.save_run("1", runs=[run])
    results.update()
    if len({(triage := Triage(results)).rows[name]["family"] for name in "ab"}) > 1:
        triage.join(["a", "b"])
    return results


def page_of(results):
    return write_dashboard(results, Corpus(results.folder.with_name("corpus")))


def opened(page, words):
    page.get_by_label("Search").fill(words)
    page.locator(".cause > summary").first.click()
    return page.locator(".body")


def copied(page, label):
    button = page.get_by_role("button", name=label).first.element_handle()
    button.press("Enter")
    page.wait_for_function("button => button.textContent === 'Copied'", arg=button)
    return page.evaluate("navigator.clipboard.readText()")


def test_it_opens_on_every_cause_worst_first_with_the_reason(visit, stored):
    results, page = stored[0], visit(stored[1])
    rows = Triage(results).ranked()
    causes = {row["family"] for row in rows}
    expect(page.locator("#count")).to_have_text(f"{len(causes):,} of {len(causes):,} causes")
    expect(page.locator(".reason").first).to_have_text(rank.reason(results.finding_records()[rows[0]["signature"]]))
    expect(opened(page, "")).to_contain_text(rows[0]["signature"])
    bugs = {row["family"] for row in rows if row["outcome"] != "unsupported" and row["backend"] == "coreml"}
    expect(page.locator("#growth .key", has_text="coreml")).to_contain_text(f"coreml {len(bugs)}")


def test_a_search_on_the_page_as_it_opens_gives_every_match(visit, stored):
    page, rows = visit(stored[1]), stored[0].current().values()
    page.keyboard.type("/cumsum")
    causes = {row["family"] for row in rows if "cumsum" in row["ops"]}
    assert page.locator(".cause").count() >= len(causes) > 1
    page.get_by_label("Outcome").select_option("hang")
    page.get_by_role("button", name="that the filters hide").click()
    assert page.locator(".cause").count() >= len(causes)


def test_back_undoes_one_filter_and_a_reload_keeps_it(visit, small):
    page = visit(page_of(small))
    page.get_by_label("Outcome").select_option("error")
    page.keyboard.type("/nothing")
    expect(page.locator(".cause")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("")
    page.reload()
    assert page.url.endswith("#outcome=error")
    expect(page.locator(".cause")).to_have_count(1)
    page.go_back()
    expect(page.locator(".cause")).to_have_count(3)


def test_every_link_of_the_op_grid_opens_the_count_that_it_shows(visit, stored):
    page = visit(stored[1])
    hidden = page.add_style_tag(content="body { display: none }")  # or each of the clicks lays the page out again
    pairs = page.locator("#ops a").evaluate_all(
        "links => links.map((link) => [link.textContent.split(' ')[1], (link.click(), byId('count').textContent)])"
    )
    hidden.evaluate("style => style.remove()")
    assert len(pairs) > 200 and all(text.startswith(f"{count} of") for count, text in pairs)
    page.locator("#ops a[href='#op=cumsum&backend=coreml']").click()
    expect(page.get_by_label("Op", exact=True)).to_have_value("cumsum")


def test_the_op_grid_keeps_its_headings_and_takes_the_keyboard(visit, stored):
    page = visit(stored[1])
    page.get_by_role("button", name="Ops").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#ops a").first).to_be_focused()
    page.locator("#ops a").last.focus()
    expect(page.locator("#ops a").last).to_be_in_viewport()
    expect(page.get_by_role("columnheader", name="coreml")).to_be_in_viewport()
    expect(page.get_by_role("columnheader", name="ttnn")).to_contain_text(["values not checked"] * 2)  # torch-ttnn too
    page.keyboard.press("Enter")
    expect(page.locator("#causes-title")).to_be_focused()


def test_a_short_run_hides_no_change_and_the_reader_chooses_since_when(visit, nights):
    page = visit(nights)
    counts, since = page.locator("#changes strong"), page.get_by_label("Changes since")
    expect(counts).to_have_text(["1", "0", "1", "2"])
    page.get_by_role("button", name="1 new").click()
    expect(page.locator(".name")).to_contain_text(["sin"])
    since.select_option(index=0)
    expect(counts).to_have_text(["0", "0", "0", "2"])
    since.select_option(index=2)
    page.reload()
    expect(counts).to_have_text(["2", "0", "0", "2"])


def test_a_fixed_cause_has_its_version_and_date(visit, nights):
    (fix,) = Results(nights.parent).table("history")
    row = visit(nights, "#state=fixed").locator(".cause > summary")
    expect(row).to_contain_text("tanh")
    expect(row).to_contain_text(f"fixed in {fix['version']}, {fix['recorded'][:10]}")


def test_the_copied_command_records_a_decision_for_the_whole_cause(visit, small):
    page, note = visit(page_of(small)), "-it's $(theirs); `really`"
    body = opened(page, "neg")
    body.get_by_label("Decide").select_option("wontfix")
    body.get_by_label("Note").press_sequentially("a/b")
    expect(body.get_by_label("Note")).to_have_value("a/b")
    body.get_by_label("Note").fill(note)
    launcher, *words = shlex.split(copied(page, "triage command"))
    assert (ROOT / launcher).is_file()
    rows = json_lines(fuzz_here(*words, "--json", cwd=small.folder.parent, status=0))
    assert [(row["status"], row["note"]) for row in rows] == [("wontfix", note)] * 2
    page = visit(page_of(small), "#status=wontfix")
    page.reload()
    expect(opened(page, "theirs")).to_contain_text(note)


def test_by_keyboard_a_cause_is_found_opened_and_copied(visit, small):
    page = visit(page_of(small))
    page.keyboard.type("/neg")
    page.locator("summary").first.press("Enter")
    (case,) = small.folder.parent.glob("corpus/a.*json")
    assert copied(page, "replay command") == f"scripts/fuzz replay corpus/{case.name}"
    report = copied(page, "bug report")
    assert report.startswith("# coreml 9.0: `neg` fails") and "report of a" in report and "Other symptoms" in report


def test_a_message_comes_before_its_frames_and_a_program_has_its_values(visit, small):
    page = visit(page_of(small))
    body = opened(page, "neg")
    expect(body.locator(".actual pre")).to_have_text(f"ValueError: {HOSTILE}\nits second line")
    expect(body).to_contain_text("x = f32[2] 0.25, -7")
    body.get_by_text("Traceback").click()
    expect(body.locator(".frames")).to_contain_text("coremltools/ops.py")
    expect(body).not_to_contain_text("passes.py")
    assert page.locator("img").count() == 0


def test_it_shows_what_the_runtime_confirmed_and_contradicted(visit, small):
    verdicts = (("c", "confirmed"), ("d", "contradicted"))
    replay = {"version": "9.0", "recorded": "2026-01-02"}
    small.save_run("replay", runtime=[replay | {"signature": name, "verdict": verdict} for name, verdict in verdicts])
    small.update()
    page = visit(page_of(small))
    expect(page.locator("#runtime")).to_contain_text("1 confirmed, 1 contradicted, 1 not yet run")
    page.get_by_role("link", name="1 contradicted").click()
    expect(page.locator(".cause > summary")).to_contain_text(["runtime: contradicted"])
    expect(opened(page, "cos")).to_contain_text("contradicted in 9.0, 2026-01-02")


def test_open_findings_fit_390_px_in_both_themes(visit, stored, small):
    for file, count in ((stored[1], 50), (page_of(small), 3)):
        page = visit(file)
        page.set_viewport_size({"width": 390, "height": 700})
        page.locator(".cause").evaluate_all("rows => rows.forEach((row) => (row.open = true))")
        expect(page.locator(".body")).to_have_count(count)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).color"))
    assert len(colours) == 2 and page.locator(".charts svg").count() == 2


def test_thousands_of_rows_without_details_are_drawn_a_page_at_a_time(visit, small):
    small.update(rows=[{"signature": f"many-{number}", "outcome": "error"} for number in range(2000)])
    page = visit(page_of(small))
    expect(page.locator("#count")).to_have_text("2,003 of 2,003 causes")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".cause")).to_have_count(100)
    expect(visit(page_of(small), "#family=many-1999").locator(".body")).to_contain_text("many-1999")


@pytest.mark.parametrize("wrong", [3, [[None]], {"steps": 1, "changes": 1}])
def test_a_record_with_values_of_the_wrong_type_is_still_shown(visit, small, wrong):
    (path,) = small.folder.glob("details/c.*")
    keys = {field.encode_name for field in msgspec.structs.fields(FindingRecord)}
    path.write_text(json.dumps(dict.fromkeys(keys, wrong)))
    small = Results(small.folder)
    small.update()
    expect(visit(page_of(small), "#family=c").locator(".body")).to_contain_text("This findingc")
