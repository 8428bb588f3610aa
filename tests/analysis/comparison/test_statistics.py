"""The statistics against independent calculations, and the budget for false alarms."""

import runpy
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalkit_plugins.analysis import statistics
from evalkit_plugins.analysis.comparison.inference.cells import Margins, as_verdicts, p_values
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.inference.system import fall
from support import ROOT

SIMULATION = runpy.run_path(str(ROOT / "benchmarks" / "gate_errors.py"))


@st.composite
def cells(draw, most=30):
    """Passes and trials in the baseline, and then in the run."""
    base_trials, trials = draw(st.integers(1, most)), draw(st.integers(1, most))
    return draw(st.integers(0, base_trials)), base_trials, draw(st.integers(0, trials)), trials


def sides(drawn, low=0, high=1):
    table = np.array(drawn, float)
    return [
        Moments(trials, low + rate * (high - low), rate * (1 - rate) * (high - low) ** 2)
        for trials, rate in ((table[:, n + 1], table[:, n] / table[:, n + 1]) for n in (0, 2))
    ]


def exact(drawn):
    chances = [stats.hypergeom(m + n, a + b, n).pmf(range(n + 1)) for a, m, b, n in drawn]
    return reduce(np.convolve, chances)[: sum(cell[2] for cell in drawn) + 1].sum()


@given(cells(200))
def test_wilson(cell):
    expected = stats.binomtest(*cell[:2]).proportion_ci(method="wilson")
    assert statistics.wilson(cell[0] / cell[1], cell[1]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("count", [2, 3, 4, 11, 50, 1001, 1002, 10**5])
def test_student(count):
    expected = stats.t.interval(0.95, count - 1, 1, 2 / count**0.5)
    assert statistics.mean_interval(1, 2, count) == pytest.approx(expected, rel=1e-6)
    assert statistics.student_tail(4, count) == pytest.approx(stats.t.sf(4, count), rel=1e-4)


@pytest.mark.parametrize(("cases", "worse", "better"), [(20, 0.1, 0), (50, 0.04, 0.01)])
def test_the_interval_of_a_pass_rate_holds_with_few_flips(cases, worse, better):
    flips = np.random.default_rng(0).multinomial(cases, [worse, better, 1 - worse - better], 2000)
    intervals = [statistics.bonett_price(up - down, up + down, cases) for down, up, _ in flips]
    assert np.mean([low <= better - worse <= high for low, high in intervals]) >= 0.95


@given(st.lists(cells(), min_size=1, max_size=4))
def test_the_exact_test_of_one_cell_or_several(drawn):
    margins = [Margins(m, n, a + b) for a, m, b, n in drawn]
    assert p_values(margins)[sum(cell[2] for cell in drawn)] == pytest.approx(exact(drawn))


def test_the_exact_test_on_thousands_of_trials():
    expected = stats.fisher_exact([[4400, 600], [4500, 500]], "less").pvalue
    assert p_values([Margins(5000, 5000, 8900)])[4400] == pytest.approx(expected)


@given(cells().filter(lambda c: c[0] * c[3] != c[2] * c[1]), st.sampled_from([(0, 1), (0.2, 0.9)]))
def test_scores_of_two_values_are_verdicts(cell, values):
    found = as_verdicts(*sides([cell], *values))
    assert (found.base_passes[0], found.passes[0]) == (cell[0], cell[2])
    assert found.gap[0] == pytest.approx(values[1] - values[0])


@pytest.mark.parametrize(
    "drawn",
    [
        [(30, 30, 2, 3)] + [(30, 30, 3, 3)] * 20,
        [(30, 30, 2, 3)] * 3,
        [(1, 1, 0, 1)] * 8 + [(0, 1, 1, 1)] * 2,
        [(1, 1, 0, 1)] * 210 + [(0, 1, 1, 1)] * 170,
        [(24, 30, 1, 3)] * 4 + [(24, 30, 3, 3)] * 3,
    ],
)
def test_a_systems_fall_is_close_to_the_exact_test(drawn):
    assert 0.8 < fall(*sides(drawn), Drift()).p / exact(drawn) < 5


def test_drift_makes_a_fall_less_surprising():
    cells = sides([(27, 30, 2, 3)] * 50)
    assert fall(*cells, Drift()).p < 1e-4 < 0.05 < fall(*cells, Drift(0.04, 9, 10)).p


@pytest.mark.parametrize(
    ("change", "rounds", "least", "most"),
    [("none", 300, 0, 0.02), ("cell", 200, 0.99, 1), ("metric", 30, 0.7, 1)],
)
def test_the_budget(change, rounds, least, most):
    assert least <= SIMULATION["share_failed"](SIMULATION["Suite"](50).draw, change, rounds) <= most
