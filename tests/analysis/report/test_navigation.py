"""Finding one's way in the page: its address, its filters, its search and an open case."""

import pytest
from playwright.sync_api import expect

from evalkit import Case, Result, System
from evalkit_plugins import report
from evalkit_plugins.analysis.comparison import Policy, Reruns, compare, open_comparison
from evalkit_plugins.analysis.report import report_of
from evalkit_plugins.rendering.report import to_page
from support import write_lines

PREFIX = "gateway:acme/a-very-long-model-name-with-a-long-prompt-"
SYSTEMS = [f"{PREFIX}v{n}" for n in range(1, 7)]
ARABIC = "الإجابة لا تذكر المدة (policy)."


def rows(*, changed):
    """`q1` and `q2` break on the second system. A case's region differs by system."""
    for n in range(6):
        for column, system in enumerate(SYSTEMS):
            broke = changed and n in (1, 2) and column == 1
            word = "zebra" if (n, column) == (4, 0) else "horse"
            yield {
                "id": f"q{n}",
                "system": system,
                "passed": not broke,
                "output": f"A {word} says " + "la " * 800 + ("no" if broke else "yes"),
                "reason": ARABIC if broke else None,
                "region": "eu" if (n + column) % 2 else "us",
                "cost": 0.01,
                "latency_ms": 1234,
            }


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return [write_lines(folder / f"{c}.jsonl", rows(changed=c)) for c in (True, False)]


@pytest.fixture(scope="module")
def page(files):
    return report(*files)


def expect_listed(tab, *names):
    expect(tab.locator("#cases .name bdi")).to_have_text(list(names))


def test_back_forward_and_reload_keep_the_filters(visit, page):
    tab = visit(page)
    dialog, region = tab.get_by_role("dialog"), tab.get_by_role("combobox", name="region")

    def expect_filters():
        expect_listed(tab, "q2")
        expect(region).to_have_value("eu")
        expect(tab.get_by_role("searchbox")).to_have_value("horse")
        expect(tab.locator("#cases [aria-pressed=true]")).to_have_text("Broke 1")

    tab.get_by_role("button", name="Broke").first.click()
    region.select_option("eu")
    tab.get_by_role("searchbox").fill("horse")
    expect_filters()
    tab.locator(".name").click()
    tab.go_back()
    expect(dialog).to_be_hidden()
    expect_filters()
    tab.go_forward()
    expect(dialog).to_contain_text("q2")
    tab.reload()
    expect(tab.locator("ins")).to_have_text("no")
    tab.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    tab.go_back()  # closing left no step behind, so this leaves the page
    assert tab.url == "about:blank"
    tab.go_forward()
    expect_filters()


def test_links_lead_somewhere(visit, page):
    tab = visit(page, "#show=broke&case=q5")
    dialog = tab.get_by_role("dialog")
    expect(dialog).to_contain_text("Filtered out")
    tab.get_by_role("button", name="Close").click()
    expect_listed(tab, "q1", "q2")
    tab.evaluate("location.hash = 'case=gone&show=toString&only=ZZ&meta.region=mars'")
    expect(dialog).to_contain_text("This report has no case gone.")
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("status")).to_have_text("1–6 of 6 cases")

    tab.get_by_role("searchbox").fill("zebra")
    tab.get_by_role("navigation").get_by_role("link", name="2 cases broke").click()
    expect_listed(tab, "q1", "q2")
    tab.go_back()
    expect_listed(tab, "q4")


def test_a_shared_cause_leads_to_its_cases(visit, page):
    tab = visit(page, "#q=zebra")
    whole, example = tab.locator(".causes li").first.get_by_role("link").all()
    expect(tab.locator(".causes bdi", has_text=ARABIC).first).to_have_css("direction", "rtl")
    example.click()
    expect(tab.locator("ins")).to_have_text("no")
    tab.keyboard.press("Escape")
    expect(example).to_be_focused()
    whole.click()
    expect_listed(tab, "q1", "q2")
    expect(tab.locator("#cases .cell:not(.unmatched)")).to_have_text(["fail broke"] * 2)
    tab.locator(".filters .chip:visible").click()
    expect(tab.get_by_role("status")).to_have_text("1–6 of 6 cases")


def test_a_filter_takes_a_key_as_a_slice_does(visit):
    def result(n, system):
        case = Case(id=f"q{n}", metadata={"team": "red" if n < 2 else None, "weight": n % 2 + 0.5})
        return Result(case, System(system), passed=True, metadata={"team": "blue"})

    tab = visit(report([result(n, s) for n in range(4) for s in "ab"]), "#meta.team=blue")
    expect_listed(tab, "q2", "q3")
    expect(tab.get_by_role("combobox", name="weight")).to_have_count(0)


def test_one_cell_must_meet_every_filter(visit, page):
    tab = visit(page, "#only=A&meta.region=eu")
    expect_listed(tab, "q1", "q3", "q5")
    tab.get_by_role("combobox", name="system").select_option(index=2)
    expect_listed(tab, "q2", "q0", "q4")
    tab.get_by_role("searchbox").fill("zebra")
    expect(tab.get_by_role("status")).to_have_text("No case matches.")

    tab = visit(page, "#q=ZEBRA")
    expect(tab.locator("#cases mark")).to_have_text(["zebra"])
    tab.locator(".name").click()
    expect(tab.locator(".output mark").last).to_have_text("zebra")


def test_only_a_click_outside_closes_a_case(visit, page):
    tab = visit(page)
    dialog = tab.get_by_role("dialog")
    tab.set_viewport_size({"width": 1700, "height": 900})
    tab.locator(".name").first.dblclick(position={"x": 3, "y": 8})
    expect(dialog).to_be_visible()
    tab.locator(".output").first.hover()
    tab.mouse.down()
    tab.mouse.move(2, 2)
    tab.mouse.up()

    following = tab.get_by_role("button", name="Next case")
    following.focus()
    for _ in range(6):
        tab.keyboard.press("Enter")
    expect(dialog).to_contain_text("6 of 6")
    expect(following).to_be_focused()
    tab.mouse.click(2, 2)
    expect(dialog).to_be_hidden()


def test_it_reads_on_a_phone_and_from_right_to_left(visit, page):
    tab = visit(page)
    tab.set_viewport_size({"width": 360, "height": 700})
    menu = tab.get_by_role("combobox", name="system")
    assert menu.locator("option").all_text_contents()[1:3] == [
        "A: gateway:a…a-long-prompt-v1",
        "B: gateway:a…a-long-prompt-v2",
    ]
    menu.select_option(index=6)
    expect(tab.locator("#cases thead")).to_contain_text("prompt-v6")
    expect(tab.locator("#systems table")).to_have_class("stacked")
    right_edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(tab.locator("#systems td, #cases td").evaluate_all(right_edges)) < 360

    menu.select_option(index=2)
    tab.locator(".name").first.click()
    expect(tab.locator(".reason")).to_have_css("direction", "rtl")


def test_only_a_systems_own_old_output_is_struck_out(visit, files, cli):
    cli("baseline", files[1], "-o", "baseline.json")
    tab = visit(report(files[0], "baseline.json"), "#case=q1")
    old = tab.locator(".pane").first
    expect(old).to_contain_text("The old output is not kept")
    old.get_by_role("combobox").select_option(index=0)
    expect(tab.locator(".differs")).to_have_text(["yes", "no"])
    assert tab.locator("del, ins").count() == 0


def test_suspects_read_as_their_reruns_settled_them(visit):
    def harness(cases, trials):
        rows = [{"id": c["producer_id"], "passed": c["producer_id"] != "q0"} for c in cases]
        return [row | {"model": "m"} for row in rows] * trials

    base, run = (
        write_lines(
            f"{f}.jsonl", [{"id": f"q{n}", "model": "m", "passed": n >= f} for n in range(20)]
        )
        for f in (0, 2)
    )
    with open_comparison(base, run) as (workspace, before, after):
        found = compare(workspace, before, after, reruns=Reruns(rerun=harness))
        tab = visit(to_page(report_of(workspace, before, after, found, Policy())))
    assert tab.locator("#cases .tag").all_text_contents() == ["confirmed", "flaky"]


def test_cut_outputs_keep_their_ends_and_never_pass_for_the_same(visit):
    def run(path, word):
        filler = "la " * 20_000
        outputs = {"end": filler + word, "middle": f"{filler}{word} {filler}", "short": "Hi"}
        return write_lines(
            path, [{"id": n, "passed": True, "output": o} for n, o in outputs.items()]
        )

    tab = visit(report(run("b.jsonl", "cat"), run("a.jsonl", "dog")), "#case=end")
    expect(tab.locator("ins")).to_have_text("cat")
    expect(tab.locator("ins")).to_be_in_viewport()
    tab.keyboard.press("j")
    expect(tab.locator(".outputs")).to_contain_text("differ only in the part that was left out")
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("dialog")).to_be_hidden()
    tab.get_by_role("searchbox").fill("cat")
    expect_listed(tab, "end")
    expect(tab.get_by_role("status")).to_contain_text("cut or left out of 1 case")


def test_broken_cases_keep_their_whole_outputs_in_a_large_run(visit):
    def run(path, word):
        rows = [{"id": f"q{n}", "passed": True, "output": "la " * 1100} for n in range(2000)]
        text = "la " * 2000
        rows[0] |= {"passed": word == "old", "output": f"{text}{word} {text}"}
        return write_lines(path, rows)

    tab = visit(report(run("b.jsonl", "new"), run("a.jsonl", "old")), "#case=q0")
    expect(tab.locator("ins")).to_have_text("new")
    tab.keyboard.press("j")
    expect(tab.locator(".output").last).to_contain_text("1,300 characters left out")
