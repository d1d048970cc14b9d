"""In real Chromium, from a file."""

import json
import re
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
from fuzz.reports.titles import title_of
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results
from fuzz.store.run_records import NightMark
from fuzz.store.sweep_records import SweepRecord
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
    """Real ones. A fault in tanh; then it is fixed, and sin has one; then it is back. Last, somebody's short run."""
    folder, flags = tmp_path_factory.mktemp("nights"), ("--seed", 1, "--jobs", 1, "--no-compare")
    plans = (("raise", "tanh", "raise", ["-b", "libtorch"]), ("scale", "sin", "none", []), ("none", "cos", "raise", []))
    for fault, op, in_tanh, others in plans:
        for case in folder.glob("corpus/*tanh*.json"):  # a replay takes the fault from the case
            case.write_text(re.sub("fault=(raise|none)", f"fault={in_tanh}", case.read_text()))
        backends = ["-b", f"control:fault={fault},op={op},precision=fp32", *others]
        fuzz_here("nightly", "--no-commit", *backends, "--ops", op, "--cases", 5, *flags, cwd=folder, status=1)
        time.sleep(1)  # times are recorded to the second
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
    counts = [int(text.split()[1].replace(",", "")) for text in page.locator("figcaption").all_inner_texts()]
    assert sum(counts) == len({row["family"] for row in rows if row["outcome"] != "unsupported"})
    still_open = {row["family"] for row in rows if row["outcome"] != "unsupported" and row["state"] != "fixed"}
    assert len(still_open) < sum(counts)
    expect(page.locator("#totals")).to_contain_text(f"{len(still_open):,} open causes of bugs")
    expect(page.locator("figure", has_text="coreml")).to_contain_text(
        re.compile(r"The sweep of coreml .* has tried \d")
    )
    page.get_by_role("link", name=re.compile(r"^\d+ upstream")).click()
    expect(page.locator(".cause > summary").first).to_contain_text("fixed upstream, not released")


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


def test_a_link_of_the_op_grid_opens_the_count_that_it_shows(visit, stored):
    page = visit(stored[1])
    hidden = page.add_style_tag(content="body { display: none }")  # or each of the clicks lays the page out again
    pairs = page.locator("#ops td a").evaluate_all(
        "links => links.filter((_, index) => index % 4 == 0)"
        ".map((link) => [link.textContent.split(' ')[1], (link.click(), byId('count').textContent)])"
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


def test_it_opens_on_the_last_night_and_the_reader_chooses_since_when(visit, nights):
    page = visit(nights, "#backend=control")
    counts, since = page.locator("#changes strong"), page.get_by_label("Changes since")
    expect(since.locator("option")).to_contain_text(["the runs of", "the night of", "the night of", "the night of"])
    expect(counts).to_have_text(["0", "0", "1", "0", "2"])
    page.get_by_role("button", name="1 regressed").click()
    expect(page.locator(".name")).to_contain_text(["tanh"])
    since.select_option(index=0)
    expect(counts).to_have_text(["0", "0", "0", "0", "2"])
    since.select_option(index=3)
    page.reload()
    expect(counts).to_have_text(["2", "0", "0", "0", "2"])


def test_a_cause_has_the_version_and_date_of_its_fix_and_of_its_return(visit, nights):
    fix, back = Results(nights.parent).table("history")
    page = visit(nights, "#state=regressed")
    expect(page.locator(".cause > summary")).to_contain_text(f"regressed in {back['version']}, {back['recorded'][:10]}")
    expect(opened(page, "tanh")).to_contain_text(f"fixed in {fix['version']}, {fix['recorded'][:10]}")


def test_it_says_which_backend_did_not_run_or_had_too_few_cases(visit, nights):
    page = visit(nights)
    expect(page.locator("#health li")).to_have_text(
        [re.compile("control:.* had too few cases"), "libtorch did not run"]
    )
    page.get_by_label("Changes since").select_option(index=3)
    expect(page.locator("#health tbody tr").first.locator("td")).to_contain_text(["5", "0%", "1", "0"])
    expect(page.locator("#health tbody th")).to_contain_text(["control", "libtorch"])


def test_a_night_counts_bugs_and_refusals_apart_and_each_device_by_itself(visit, small):
    started = "2026-02-01T00:00:00Z"
    finding = Finding("burn:device=rust", "1", "unsupported", "e", "tan", "tan", "no tan", evidence="native")
    small.describe(
        Corpus(small.folder.with_name("corpus")).add(replace(program("t = tan(x)", x=tensor(2)), finding=finding))
    )
    ran = {"run": "2", "started": started, "backend": "burn", "evidence": "native", "seconds": 10}
    rows = [
        ran | {"options": "device=libtorch", "cases": 9000},
        ran | {"options": "device=rust", "cases": 1000, "unchecked": 100},
    ]
    sighting = {"run": "2", "signature": "e", "version": "1", "evidence": "native", "outcome": "unsupported", "hits": 1}
    small.save_run("2", runs=rows, sightings=[sighting])
    small.save_run("3", night=NightMark(started, ["burn", "ttnn"]))
    small.save_run("4", night=NightMark(started, runs=["2", "3"], problems=["ttnn was broken, or judged no case"]))
    small.update()
    page = visit(page_of(small))
    expect(page.locator("#changes strong")).to_have_text(["0", "1", "0", "0", "4"])
    lines = page.locator("#health tbody tr")
    expect(lines.first.locator("td")).to_have_text(["9,000", "0%", "0", "0", "900"])
    expect(lines.last.locator("td")).to_have_text(["1,000", "10%", "0", "1", "100"])
    expect(page.locator("#health li")).to_contain_text(["coreml did not run", "ttnn was broken"])
    page.get_by_label("Delegate or device").select_option("rust")
    expect(page.locator(".name")).to_contain_text(["tan"])
    assert page.locator("figure").count() == 2


def test_the_cells_that_a_sweep_tried_again_do_not_count_as_a_nights_unchecked_cases(visit, small):
    started = "2026-02-01T00:00:00Z"
    ran = {"started": started, "backend": "coreml", "evidence": "interpreter", "seconds": 10}
    sweep = SweepRecord("coreml", "9.0", "interpreter", "harness", [], {})
    small.save_run("2", runs=[ran | {"run": "2", "cases": 2000, "unchecked": 2000}], sweeps=[sweep])
    small.save_run("3", runs=[ran | {"run": "3", "cases": 1000, "unchecked": 20}])
    small.save_run("4", night=NightMark(started, runs=["2", "3"]))
    page = visit(page_of(small))
    expect(page.locator("#health td")).to_have_text(["1,000", "2%", "0", "0", "100", "2,000"])
    expect(page.locator("#health")).to_contain_text("Every backend ran, with enough cases.")
    page.set_viewport_size({"width": 390, "height": 800})
    box = page.locator("#health td").last.bounding_box()
    assert box["x"] + box["width"] <= 390


def test_results_without_a_night_open_on_the_last_runs_that_began_together(visit, small):
    for run, backend in (("2", "burn"), ("3", "ttnn")):
        small.save_run(run, runs=[{"run": run, "started": "2026-02-01T00:00:00Z", "backend": backend, "cases": 1}])
    page = visit(page_of(small))
    expect(page.locator("#health h2")).to_have_text("The runs of 2026-02-01 00:00 UTC")
    expect(page.locator("#health tbody th")).to_have_text(["burn", "ttnn"])


def test_a_night_that_was_killed_says_so(visit, small):
    small.save_run("0", night=NightMark("2025-12-31T23:59:00Z", ["coreml"]))
    page = visit(page_of(small))
    expect(page.locator("#health")).to_contain_text("the night did not end")
    expect(page.locator("#health tbody th")).to_have_text(["coreml"])


def test_the_tiles_follow_the_filters_and_keep_them(visit, nights):
    page = visit(nights)
    page.get_by_label("Outcome").select_option("value")
    expect(page.locator("#changes strong")).to_have_text(["0", "0", "0", "0", "1"])
    page.get_by_role("button", name="1 open").click()
    assert page.url.endswith("#outcome=value&state=open")


def test_an_op_has_a_view_of_its_own_under_each_spelling(visit, stored):
    page = visit(stored[1])
    steps = page.evaluate("history.length")
    page.get_by_label("Op", exact=True).press_sequentially("torch.cumsum")
    assert page.evaluate("history.length") == steps + 1
    answers = json_lines(fuzz_here("ops", "cumsum", "--json", "--results", stored[0].folder, status=0))
    cards = page.locator(".op-card")
    expect(cards).to_have_count(len(answers))
    for index, answer in enumerate(answers):
        expect(cards.nth(index).locator("summary")).to_contain_text(
            [failure["text"].replace("`", "") for failure in answer["conditions"]]
        )
    failure = page.locator(".op-card", has_text="coreml").locator("details", has_text="a negative axis").first
    failure.locator("summary").click()
    expect(failure).to_contain_text(re.compile(r"cumsum\(x.*give cumsum no negative argument", re.DOTALL))
    page.locator("[name=backend]").select_option("ttnn")
    names = page.locator(".cause .name").all_inner_texts()
    assert names and all("cumsum" in name for name in names)
    for spelling, op in (("F.gelu", "gelu"), ("nn.LayerNorm", "layer_norm"), ("aten::linalg_norm", "linalg_norm")):
        page.get_by_label("Op", exact=True).fill(spelling)
        expect(page.locator("#op-view h3 code")).to_have_text(op)
    expect(visit(stored[1], "#op=exp").locator("#op-view")).to_contain_text("accuracy of exp on")


def test_an_op_that_agrees_differs_from_one_that_was_never_tried(visit, nights, small):
    expect(visit(nights, "#op=cos").locator(".op-card p")).to_contain_text(
        ["control ✓ agrees", "libtorch · never tried"]
    )
    passed = {"executorch:delegate=portable": {"agrees": ["tan"]}, "executorch:delegate=xnnpack": {"agrees": ["abs"]}}
    ran = {"run": "2", "started": "2026-02-01T00:00:00Z", "backend": "executorch", "cases": 2}
    ops = [{"op": op, "backend": "executorch", "status": "agrees"} for op in ("abs", "tan")]
    small.save_run("2", runs=[ran], ops=ops, ops_by_target=passed)
    small.update()
    card = visit(page_of(small), "#op=tan&backend=executorch").locator(".op-card")
    expect(card).to_contain_text(re.compile("portable: ✓ agrees.*xnnpack: · never tried"))


def test_an_unknown_op_or_cause_in_the_address_says_so(visit, small):
    expect(visit(page_of(small), "#op=cumsun").locator("#notice")).to_contain_text('no op named "cumsun"')
    expect(visit(page_of(small), "#family=gone").locator("#notice")).to_contain_text('no cause named "gone"')


def test_search_finds_options_and_files(visit, stored):
    page = visit(stored[1])
    for words in ("delegate=xnnpack", "frontend/torch/ops.py"):
        page.get_by_label("Search").fill(words)
        expect(page.locator(".cause").nth(5)).to_be_visible()


def test_a_causes_link_lands_on_it_and_back_keeps_what_the_reader_had(visit, stored):
    page = visit(stored[1])
    page.get_by_label("Changes since").select_option(index=1)
    since = page.get_by_label("Changes since").input_value()
    page.get_by_role("button", name="Show more").click()
    row = page.locator(".cause").nth(70)
    row.locator("summary").first.click()
    row.get_by_label("Note").fill("half a thought")
    row.locator("a[href*=family]").click()
    expect(page.locator(".cause > summary")).to_be_in_viewport()
    expect(page.get_by_label("Changes since")).to_have_value(since)
    own = page.url
    page.go_back()
    expect(page.locator(".cause")).to_have_count(100)
    expect(row.get_by_label("Note")).to_have_value("half a thought")
    page.goto("about:blank")
    page.goto(own)
    expect(page.locator(".cause[open] > summary")).to_be_in_viewport()


def test_the_theme_and_the_prefix_are_remembered_and_an_open_cause_follows(visit, small):
    page = visit(page_of(small))
    body = opened(page, "neg")
    expect(body).to_contain_text("scripts/fuzz triage")
    page.get_by_label("Copied commands start with").fill("uvx fuzz")
    expect(body).to_contain_text("uvx fuzz triage")
    page.get_by_role("button", name="Light / dark").click()
    colour = page.evaluate("getComputedStyle(document.body).color")
    page.reload()
    expect(page.get_by_label("Copied commands start with")).to_have_value("uvx fuzz")
    assert page.evaluate("[getComputedStyle(document.body).color, root.dataset.theme]") == [colour, "dark"]
    page.evaluate("localStorage.clear()")


def test_a_simulators_finding_is_replayed_on_the_simulator(visit, stored):
    page = visit(stored[1], "#target=simulator&outcome=value")
    page.locator(".cause > summary").first.click()
    assert copied(page, "replay command").endswith(" --backend='ttnn:mode=simulator'")
    expect(page.locator(".body")).to_contain_text("backends --install ttnn:mode=simulator")


def test_decisions_in_conflict_are_shown(visit, small, tmp_path):
    theirs = Results(shutil.copytree(small.folder, tmp_path / "theirs"))
    Triage(small).decide(["c"], {"status": "wontfix"})
    Triage(theirs).decide(["c"], {"status": "confirmed"})
    shutil.copytree(theirs.folder / "decisions", small.folder / "decisions", dirs_exist_ok=True)
    (merged := Results(small.folder)).update()
    page = visit(page_of(merged), "#family=sin")
    expect(page.locator(".cause > summary")).to_contain_text("decisions in conflict")
    expect(page.locator(".body .conflict")).to_contain_text(re.compile("wontfix.*confirmed|confirmed.*wontfix"))


def test_the_grid_shows_every_backend_and_whole_names(visit, stored):
    page = visit(stored[1])
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.evaluate("byId('ops').scrollWidth <= byId('ops').clientWidth")
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.locator("#ops tbody th").evaluate_all("cells => cells.every((th) => th.scrollWidth <= th.clientWidth)")


def test_no_title_stops_in_mid_sentence(stored):
    titles = [title_of(record) for record in stored[0].finding_records().values()]
    assert len(titles) > 1000 and not [title for title in titles if title.endswith("...")]


def test_text_that_is_no_address_is_not_stored_as_a_link(small):
    done = fuzz_here("triage", "c", "--link", "not a link", cwd=small.folder.parent, status=2)
    assert "--link takes an address" in done.stderr and not Results(small.folder).findings()["c"]["link"]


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
    assert len(colours) == 2 and page.locator(".charts svg").count() == 1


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
