"""A date means the same in any spelling, or the file is said to be ambiguous."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

import evalkit
from evalkit_plugins.mapping.times import time_of
from support import file_of, run_of

FEBRUARY, MARCH = datetime(2025, 2, 15, tzinfo=UTC), datetime(2025, 3, 2, tzinfo=UTC)


def nights(*dates):
    rows = (f"{case};{dates.index(date) > 0};{date}\n" for date in dates for case in "ab")
    Path("r.csv").write_text("id;passed;timestamp\n" + "".join(rows))
    return "r.csv"


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y %H:%M", "%d %b %Y %I:%M:%S %p",
        "%Y/%m/%d %H:%M:%S", "%d %B %Y", "%d-%b-%y", "%b %d, %Y, %H:%M", "%Y-%m-%d %H:%M:%S UTC",
    ],
)  # fmt: skip
def test_each_spelling_orders_the_runs_alike(spelling):
    evalkit.ingest(nights(MARCH.strftime(spelling), FEBRUARY.strftime(spelling)), "s.duckdb")
    runs = evalkit.open_store("s.duckdb").runs()
    assert [(run.time, run.passed) for run in runs] == [(MARCH, 0), (FEBRUARY, 2)]


def test_seconds_since_1970_may_be_text():
    assert run_of(nights(f"{MARCH.timestamp():.3f}")).time == MARCH


@pytest.mark.parametrize("dates", ["2/3/2025 15/2/2025", "3/2/25 2/15/25", "3/2/2025 3/1/2025"])
def test_dates_with_slashes_put_the_runs_in_order(dates):
    evalkit.ingest(nights(*dates.split()), "s.duckdb")
    assert [run.passed for run in evalkit.open_store("s.duckdb").runs()] == [0, 2]


def test_runs_that_may_be_in_either_order_get_a_warning():
    report = evalkit.ingest(nights("2/3/2025", "3/2/2025"), "s.duckdb")
    assert "ambiguous-date" in [warning.code for warning in report.runs[0].run.warnings]


@pytest.mark.parametrize("date", ["2/27/2025", "3/4/2025"])
def test_no_night_of_such_a_series_gets_a_time(date):
    run = run_of(nights(date))
    assert "time" in run.assumed
    assert [warning.code for warning in run.warnings] == ["ambiguous-date"]


def test_a_spreadsheets_number_for_a_day():
    assert run_of(nights("45718")).time == MARCH
    assert time_of(45718.75) == MARCH.replace(hour=18)
    assert "time" in run_of(file_of(passed=[True, False], run_time=[45718, 41002])).assumed
    assert "time" in run_of(nights("59000.5")).assumed


def test_a_runs_id_is_not_taken_for_its_time():
    rows = (
        f"{case},1,{run},2025-03-0{run % 10}\n" for run in (1876543211, 1976543212) for case in "ab"
    )
    Path("r.csv").write_text("id,passed,run_id,timestamp\n" + "".join(rows))
    assert evalkit.ingest("r.csv", "s.duckdb").runs[1].run.time == MARCH


@pytest.mark.parametrize("text", ["1.2.10", "run 12", "12345", "31/31/2025", "May"])
def test_what_is_no_date(text):
    assert time_of(text) is None
