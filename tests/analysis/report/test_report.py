"""The report: what the command writes, and what a real browser makes of it."""

import html
import json
import os
import random
from pathlib import Path

import pytest
from playwright.sync_api import expect

import evalkit
from evalkit_plugins.analysis.comparison import Policy
from evalkit_plugins.analysis.report import open_report
from evalkit_plugins.rendering.report import to_page
from support import BASIC, FIXTURES, PROMPTFOO, promptfoo_row, write_lines

BEFORE, AFTER = (PROMPTFOO / f"regression-{side}-0.126.0.json" for side in "ab")
MARKUP = (
    '</script><script>window.ran = 1</script><!--<script><img src="x.png" onerror="window.ran = 1">'
    "&amp; $data \u2028"
)


def page_of(run, base=None, *, store=None, policy=None, **limits):
    with open_report(run, base, policy, store) as report:
        return to_page(report, **limits)


def graded(test, column, passed, output, name, topic):
    check = {
        "pass": passed,
        "score": int(passed),
        "reason": "It cites the policy" if passed else "It invents a policy",
        "assertion": {"type": "llm-rubric", "value": "Follows the policy"},
    }
    return promptfoo_row(
        test,
        column,
        passed=passed,
        vars={"question": f"What about {name}?"},
        case={"description": name, "metadata": {"topic": topic}},
        response={"output": output},
        gradingResult={"pass": passed, "componentResults": [check]},
        cost=0.001 * (column + 1),
        latencyMs=900 - 100 * column,
    )


def suite(path, *, changed):
    """Three systems. The change breaks `refund`, errors `invoice` and makes `parcel` flaky."""
    rows = []
    names = ["greeting", "parcel", "parcel", "invoice", "hard", "refund"]
    for test, name in enumerate(names):
        for column in range(3):
            broke = changed and (name, column) == ("refund", 1)
            flaked = changed and (test, column) == (2, 0)
            output = f"We refund within {60 if broke else 30} days." if name == "refund" else "Hi"
            topic = "money" if name in ("refund", "invoice") else "other"
            passed = not (broke or flaked or (name == "hard" and column))
            rows.append(graded(test, column, passed, output, name, topic))
            if changed and (name, column) == ("invoice", 2):
                rows[-1] |= {"success": False, "failureReason": 2, "error": "429 slow down"}
    return write_lines(path, rows)


def noise(length, seed=0):
    return random.Random(seed).randbytes(length // 2).hex()


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    return page_of(
        suite(folder / "b.jsonl", changed=True), suite(folder / "a.jsonl", changed=False)
    )


def listed(tab):
    return tab.locator("#cases .name bdi").all_text_contents()


def open_first(tab):
    tab.locator(".name").first.click()
    tab.wait_for_selector("dialog[open]")


def show_only(tab, kind):
    tab.get_by_role("group", name="Show").get_by_role("button", name=kind).click()


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ("[gate]\nmin_pass_rate = 1", 3),
        (
            'min_pass_rate = 1\n[gate]\nmin_pass_rate = 0\nallow = ["errors"]',
            0,
        ),
        ('[gate]\nfail_on = "thresholds"\nmin_metric = { absent = 1 }\njunit = "gate.xml"', 4),
    ],
)
def test_the_verdict_is_the_gates_under_the_same_settings(cli, settings, code):
    Path("evalkit.toml").write_text(f"baseline = {json.dumps(str(BEFORE))}\n{settings}")
    cli("report", AFTER)
    assert sorted(os.listdir()) == ["evalkit.toml", "report.html"]
    headline = cli("gate", AFTER, code=code).stdout.splitlines()[0]
    assert f"{html.escape(headline)}</title>" in Path("report.html").read_text(encoding="utf-8")


def test_its_own_settings_beat_the_gates(cli):
    Path("evalkit.toml").write_text("[report]\nmin_pass_rate = 0\n[gate]\nmin_pass_rate = 1")
    assert "· PASS: " in cli("report", BASIC, "-o", "-").stdout


def test_its_advice_is_for_the_command_line(cli):
    page = cli("report", AFTER, "--baseline", BEFORE, "-o", "-").stdout
    assert "Confirm with evalkit gate --rerun, or set --fail-on suite" in page
    assert "Confirm with evalkit gate --rerun," in cli("compare", BEFORE, AFTER).stdout


def test_bad_input_leaves_the_last_report_alone(cli):
    Path("report.html").write_text("the last one")
    Path("cut.jsonl").write_bytes(BASIC.read_bytes()[:-99])
    assert "cut.jsonl:" in cli.error("report", "cut.jsonl")
    assert Path("report.html").read_text() == "the last one"


def test_the_verdict_comes_first_and_then_the_systems(visit, changed):
    tab = visit(changed)
    expect(tab.locator("main section").first).to_contain_text(
        "FAIL 1 case broke (unconfirmed); 1 case had only errors on"
    )
    # model-1 passes 3 of 5 cases, where it passed 4. Wilson's interval for 3/5 is 23-88%.
    system = tab.locator("#systems tr", has_text="model-1")
    for figure in ("60.0%", "23–88%", "-20.0 pt", "$2.00"):
        expect(system).to_contain_text(figure)
    plotted = tab.locator("#trade-off .mark title").nth(1)
    expect(plotted).to_have_text("model-1: 60.0% at $2.00")
    tab.get_by_role("button", name="Latency").click()
    expect(plotted).to_have_text("model-1: 60.0% at 800 ms")
    assert tab.locator("#trend, #left-out").count() == 0


def test_the_grid_puts_regressions_first_and_filters(visit, changed):
    tab = visit(changed)
    assert listed(tab) == ["refund", "parcel", "hard", "invoice", "greeting"]
    assert tab.locator("#cases .cell").all_text_contents()[:4] == [
        "pass",
        "fail broke",
        "pass",
        "1/2 noisy",
    ]
    for kind, names in {
        "Broke": ["refund"],
        "Errored": ["invoice"],
        "Flaky": ["parcel"],
        "Failed": ["refund", "parcel", "hard"],
    }.items():
        show_only(tab, kind)
        assert listed(tab) == names
    tab.get_by_role("combobox", name="system").select_option("C: model-2")
    assert listed(tab) == ["hard"]
    show_only(tab, "All")
    tab.get_by_role("combobox", name="topic").select_option("money")
    assert listed(tab) == ["refund", "invoice"]
    tab.get_by_role("searchbox").fill("SLOW 429")
    expect(tab.locator(".name bdi")).to_have_text(["invoice"])
    tab.get_by_role("searchbox").fill("absent")
    expect(tab.get_by_role("status")).to_have_text("No case matches.")


def test_a_case_shows_its_input_differences_and_reasons(visit, changed):
    tab = visit(changed)
    tab.locator("#verdict").get_by_role("link", name="refund").click()
    expect(tab.get_by_role("dialog")).to_contain_text("What about refund?")
    before, after = tab.locator(".pane").all()
    expect(before.locator("option:checked")).to_have_text("Baseline: model-1")
    expect(before.locator("del")).to_have_text(["30"])
    expect(after.locator("ins")).to_have_text(["60"])
    expect(before.locator(".checks")).to_contain_text("It cites the policy")
    expect(after.locator(".checks")).to_contain_text("It invents a policy")
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    after.get_by_role("combobox").select_option("model-0")
    expect(tab.locator(".outputs")).to_contain_text("The texts are the same.")
    tab.reload()
    expect(tab.locator("ins")).to_have_text(["60"])


def test_a_baseline_output_bears_the_name_of_the_system_that_gave_it(visit):
    run = suite("run.jsonl", changed=True)
    tab = visit(page_of(run, run, policy=Policy(pairs=["model-0=model-1"])))
    open_first(tab)
    expect(tab.locator(".pane option:checked")).to_have_text(["Baseline: model-0", "model-1"])


def test_each_count_in_the_verdict_leads_to_as_many_cases(visit):
    def run(path, questions):
        rows = [
            promptfoo_row(n, column, passed=passed, vars={"q": text}, case={"description": name})
            for n, (name, (text, passed)) in enumerate(questions.items())
            for column in (0, 1)
        ]
        return write_lines(path, rows)

    before = {"old": ("Why?", False), "mended": ("How?", False), "reworded": ("Who is it?", True)}
    after = before | {"mended": ("How?", True), "reworded": ("Who was it?", False)}
    tab = visit(page_of(run("b.jsonl", after | {"new": ("When?", True)}), run("a.jsonl", before)))
    verdict = tab.locator("#verdict")
    expect(verdict).to_contain_text("1 fixed, 1 already failing, 1 edited, 1 added")
    kinds = {"fixed": "mended", "already failing": "old", "added": "new", "edited": "reworded"}
    for kind, name in kinds.items():
        verdict.get_by_role("link", name=f"1 case {kind}").click()
        assert listed(tab) == [name]
    open_first(tab)
    expect(tab.get_by_role("dialog")).to_contain_text("Who is it?")


def test_it_works_by_keyboard(visit, changed):
    tab = visit(changed)

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)

    press("/", "Tab", "Tab", "Tab", "End", "ArrowUp", "ArrowRight", "ArrowRight", "ArrowRight")
    expect(tab.locator(":focus")).to_have_text("error")
    press("Enter")
    expect(tab.get_by_role("dialog", name="invoice")).to_contain_text("429 slow down")
    press("k", "k", "k", "k", "j")
    expect(tab.get_by_role("dialog", name="parcel")).to_be_visible()
    press("Escape")
    expect(tab.locator("tr:has(:focus) .name bdi")).to_have_text("parcel")


def test_it_follows_the_theme_and_fits_a_phone(visit, changed):
    tab = visit(changed)

    def is_dark():
        colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    assert not is_dark()
    tab.emulate_media(color_scheme="dark")
    assert is_dark()
    tab.get_by_role("button", name="light and dark").click()
    assert not is_dark()
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_the_map_leads_to_its_cases(visit, changed):
    tab = visit(changed)
    tab.get_by_role("button", name="Always passed 2").click()
    assert listed(tab) == ["invoice", "greeting"]
    tab.get_by_role("button", name="Chosen on the map").click()
    assert len(listed(tab)) == 5
    tab.locator("#audit .plot .spot", has_text="hard").click()
    assert listed(tab) == ["hard"]

    expect(tab.locator("#audit")).to_contain_text("Pass rate over all systems, from hard to easy")
    tab.locator("#audit .spot[tabindex='0']").focus()
    for key in ["ArrowRight"] * 5 + ["Enter"]:
        tab.keyboard.press(key)
    assert listed(tab) == ["invoice", "greeting"]


def test_the_trend_is_of_the_suites_earlier_runs(visit):
    store = evalkit.open_store("history.duckdb")
    for day, (name, passes) in enumerate([("faq", 1), ("other", 0), ("faq", 3), ("faq", 1)], 1):
        rows = [promptfoo_row(n, passed=n < passes, id=f"{day}-{n}") for n in range(4)]
        results = {"version": 3, "timestamp": f"2025-01-0{day}T00:00:00Z", "results": rows}
        Path(f"{day}.json").write_text(json.dumps({"results": results}))
        evalkit.ingest([f"{day}.json"], store, evalkit.Options(suite=name))
    new = write_lines("new.jsonl", [promptfoo_row(n) for n in range(4)])

    def rates(tab):
        return tab.locator("#trend td:last-child").all_text_contents()

    tab = visit(page_of(new, "latest", store=store))
    assert rates(tab) == ["100.0%", "25.0%", "75.0%", "25.0%"]
    expect(tab.locator("#trend .series > circle")).to_have_count(4)
    show_only(tab, "Flaky")
    assert len(listed(tab)) == 2
    assert rates(visit(page_of("3.json", store=store))) == ["75.0%", "25.0%"]


def test_the_producers_headline_leads(visit):
    store = evalkit.open_store("history.duckdb")
    for value in (30, 20):
        info = evalkit.RunInfo(suite="wmt", time=evalkit.as_time(100 - value))
        result = evalkit.Result(evalkit.Case("a"), evalkit.System("bot"), output=str(value))
        evalkit.ingest([info, evalkit.Figure("bleu", value, headline=True), result], store)
    tab = visit(page_of("latest", "latest~1", store=store))
    expect(tab.locator("#verdict h2")).to_contain_text("FAIL bleu fell from 30.0 to 20.0")
    expect(tab.locator("#verdict dl div").first).to_have_text("bleu20.0")
    assert tab.locator("#systems th").all_text_contents()[:2] == ["system", "bleu"]
    assert tab.locator("#trend td:last-child").all_text_contents() == ["20.0", "30.0"]
    expect(tab.locator("#trend .series > circle")).to_have_count(2)


def test_markup_stays_text_wherever_it_is(visit):
    rows = [
        graded(n, c, bool(n), MARKUP, f"{MARKUP}{n}", f"<b>{n // 2}")
        for n in (0, 1, 2)
        for c in (0, 1, 2)
    ]
    for row in rows:
        row["provider"]["label"] = f"{MARKUP}{row['promptIdx']}"
        row["namedScores"] = {MARKUP: 1}
        row["gradingResult"]["componentResults"][0]["reason"] = MARKUP
    envelope = {"results": {"version": 3, "results": rows}, "config": {"description": MARKUP}}
    Path("run.json").write_text(json.dumps(envelope))
    tab = visit(page_of("run.json"))
    open_first(tab)
    assert tab.locator(".output, .checks p").all_text_contents() == [MARKUP] * 4
    assert tab.title().startswith("</script><script>")
    assert (tab.locator("script").count(), tab.locator("img").count()) == (2, 0)
    assert tab.evaluate("window.ran") is None


def test_marked_differences_keep_both_texts_whole(visit):
    chance = random.Random(1)
    words = ["a", "bb", "猫", "é", "😀", " ", "\n", ","]
    texts = [
        ["".join(chance.choices(words, k=chance.randint(1, 30))) for _ in "ab"] for _ in range(8)
    ]
    rows = [
        promptfoo_row(n, column, response={"output": text})
        for n, pair in enumerate(texts)
        for column, text in enumerate(pair)
    ]
    tab = visit(page_of(write_lines("run.jsonl", rows)))
    open_first(tab)
    unmarked = """outputs => outputs.map(output => [...output.childNodes]
        .filter(node => node.nodeType === Node.TEXT_NODE).map(node => node.data).join(""))"""
    marked = 0
    for first, second in texts:
        assert tab.locator(".output").all_text_contents() == [second, first]
        if tab.locator(".differs").count():
            left, right = tab.locator(".output").evaluate_all(unmarked)
            assert "".join(left.split()) == "".join(right.split())
            marked += 1
        tab.keyboard.press("j")
    assert marked > 4


def test_scores_without_verdicts_put_the_worst_first(visit):
    scores = {"fair": 0.5, "good": 0.9, "poor": 0.1}
    run = write_lines("run.jsonl", [{"id": name, "score": n} for name, n in scores.items()])
    tab = visit(page_of(run))
    assert tab.locator("#cases .cell").all_text_contents() == ["0.100", "0.500", "0.900"]
    assert tab.locator("#trade-off, #audit").count() == 0
    assert listed(visit(page_of(run, policy=Policy(lower_is_better=True))))[0] == "good"


def test_a_baseline_of_all_systems_together_marks_those_that_failed(visit):
    tab = visit(page_of(AFTER, FIXTURES / "supereval" / "baseline-regression-a.json"))
    assert set(tab.locator("#cases .cell:has(.broke) .grade").all_text_contents()) == {"fail"}


def test_a_large_run_keeps_what_matters_and_says_what_it_left_out(visit):
    def run(path, broken):
        rows = [
            {"id": f"case {n}", "passed": n % 10 != 5 and n != broken, "output": noise(1000, n)}
            for n in range(4000)
        ]
        return write_lines(path, rows)

    page = page_of(run("b.jsonl", 3999), run("a.jsonl", None), most_bytes=300_000)
    assert 280_000 < len(page.html) <= 300_000
    tab = visit(page)
    assert listed(tab)[:3] == ["case 3999", "case 5", "case 15"]
    unlisted, bare = page.left_out
    assert "of 4,000 cases" in unlisted
    assert "none of which broke, failed or errored" in unlisted
    assert " failed)" in bare
    expect(tab.locator("#left-out")).to_contain_text(f"{unlisted} {bare}")
    open_first(tab)
    expect(tab.locator(".output").last).to_have_text(noise(1000, 3999))
    tab.keyboard.press("Escape")
    tab.get_by_role("button", name="Next page").click()
    expect(tab.get_by_role("status")).to_contain_text("26–50 of")
    tab.get_by_role("searchbox").fill("case 3995")
    tab.locator(".name", has_text="case 3995").click()
    expect(tab.get_by_role("dialog")).to_contain_text("left out to keep the page small")


def test_huge_texts_and_endless_lists_are_cut_and_say_so(visit):
    huge = noise(200_000)
    row = graded(0, 0, False, huge, huge, huge)
    row["gradingResult"]["componentResults"] *= 100
    row["namedScores"] = {f"metric {n}": 1 for n in range(100)}
    page = page_of(write_lines("run.jsonl", [row | {"testIdx": n} for n in range(7)]))
    assert len(page.html) < 500_000
    tab = visit(page)
    expect(tab.locator("#more")).to_contain_text("figures (the first 12 of 100)")
    tab.locator(".name").click()
    for words in ("150,000 characters left out", "70 more assertions", "5 of 7 trials"):
        expect(tab.locator(".pane")).to_contain_text(words)


def test_of_very_many_systems_those_that_failed_are_kept():
    rows = [promptfoo_row(0, column, passed=column != 59) for column in range(60)]
    page = page_of(write_lines("run.jsonl", rows))
    assert b'"name":"model-59"' in page.html
    assert b'"name":"model-58"' not in page.html
    assert page.left_out[0].startswith("Of 60 systems, the page shows the 50")
