"""A short run of the simulation that docs/statistics.md reports."""

import importlib

import pytest

from support import ROOT


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("rerun_errors")


@pytest.mark.parametrize("suite", ["verdicts", "scores", "ratings"])
def test_few_false_alarms_and_few_misses_for_less_than_another_run(simulation, suite):
    makers = [getattr(simulation, suite)]
    alarms, calls = simulation.measure(makers, 1, 1, "none", 200)
    caught, _ = simulation.measure(makers, 1, 1, "cell", 100)
    assert (alarms <= 0.02, calls < 1, caught >= 0.97) == (True, True, True)
