"""A short run of the simulation that docs/statistics.md reports."""

import importlib

import pytest

from support import ROOT


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("rerun_errors")


@pytest.mark.parametrize(
    ("suite", "systems", "nights", "has_base"),
    [
        ("verdicts", 1, 1, True),
        ("scores", 1, 1, True),
        ("ratings", 1, 1, True),
        ("verdicts", 4, 1, False),
        ("verdicts", 4, 10, False),
    ],
)
def test_few_false_alarms_and_few_misses_for_less_than_another_run(
    simulation, suite, systems, nights, has_base
):
    setup = simulation.Setup([getattr(simulation, suite)], systems, nights, has_base)
    alarms, calls = setup.measure("none", 200)
    caught, _ = setup.measure("cell", 70)
    assert (alarms <= 0.02, calls < 1, caught >= 0.97) == (True, True, True)
