"""What the page says of prices, and of a suite's nights."""

from itertools import combinations
from math import dist

import pytest
from playwright.sync_api import expect

import evalkit
from evalkit_plugins import report
from support import write_lines

NIGHTS = {
    "flips": "1010101010",
    "six nights": "1011000000",
    "just broke": "1111111110",
    "fixed and broke": "0111111110",
    **{f"bad night {n}": "1111110111" for n in range(12)},
    **{f"outage {n}": "11E1111111" for n in range(14)},
}


def test_prices_leave_out_errors_and_hide_no_system(visit):
    prices = {"a": 0.0003, "b": 0.00031, "c": 0.001, "dear": 0.075, "local": 0, "unpriced": None}
    rows = [
        {"id": n, "system": name, "passed": n < (20 if name == "local" else 30), "cost": cost}
        for name, cost in prices.items()
        for n in range(40)
    ]
    for n in range(40):
        down = {"error": "429", "cost": 0} if n >= 10 else {"passed": True, "cost": 0.004}
        half = {"passed": n < 8, "cost": 0.002 if n % 2 else None}
        rows += [{"id": n, "system": "down"} | down, {"id": n, "system": "half"} | half]
    tab = visit(report(write_lines("run.jsonl", rows)))
    expect(tab.locator("#systems tr", has_text="down")).to_contain_text("$4.00")
    expect(tab.locator("#systems tr", has_text="half")).to_contain_text("$2.00")
    expect(tab.locator("#systems")).to_contain_text("results that have none: 20 of half")
    expect(tab.locator("#trade-off .note")).to_have_text(
        [
            "Best for the price: a and local.",
            "Not ranked, because of too many errors: down (30 of 40).",
            "Not shown, with no cost: unpriced.",
        ]
    )
    marks = tab.locator("#trade-off .mark circle")
    expect(marks).to_have_count(7)
    places = [(box["x"], box["y"]) for mark in marks.all() if (box := mark.bounding_box())]
    assert min(dist(*pair) for pair in combinations(places, 2)) > 19.9


@pytest.mark.parametrize("is_stored", [True, False])
def test_nights_have_names_and_tell_flaky_from_failing(visit, is_stored):
    outcomes = {"1": {"passed": True}, "0": {"passed": False}, "E": {"error": "503"}}
    store = evalkit.open_store("history.duckdb")
    for night in range(1, 11):
        rows = [{"id": c, "latency_ms": night} | outcomes[o[night - 1]] for c, o in NIGHTS.items()]
        path = write_lines(f"{night}.jsonl", rows)
        if night < 10 or is_stored:
            evalkit.ingest(path, store, evalkit.Options(suite="s", tags={"night": str(night)}))
    tab = visit(report("10.jsonl", "9.jsonl" if is_stored else "latest", store=store))

    expect(tab.locator("#trend")).to_contain_text("Outage in night 3: 14 errors in 30 results.")
    expect(tab.locator("#trend .outage")).to_have_count(1)
    expect(tab.locator("#trend .series polyline")).to_have_count(2)
    expect(tab.locator("#trend .axes")).to_contain_text("night 8")
    expect(tab.locator("#verdict")).to_contain_text("1 case that broke was already flaky")
    names, cells = (tab.locator(f"#cases {s}").all_text_contents() for s in (".name bdi", ".cell"))
    assert {name: cell for name, cell in zip(names, cells, strict=True) if cell != "pass"} == {
        "just broke": "fail broke",
        "fixed and broke": "fail broke",
        "flips": "fail flaky",
        "six nights": "fail failing since night 5",
    }
    tab.locator(".name", has_text="six nights").click()
    expect(tab.locator(".history .failed")).to_have_count(7)
    expect(tab.locator(".history li").nth(6)).to_have_text("night 7unusual run")
