import random
from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalkit_plugins.analysis import statistics
from evalkit_plugins.analysis.statistics import ALPHA, Trials


@st.composite
def cells(draw, most=30):
    base_trials, trials = draw(st.integers(1, most)), draw(st.integers(1, most))
    return Trials(
        draw(st.integers(0, base_trials)), base_trials, draw(st.integers(0, trials)), trials
    )


def hypergeometric(cell):
    return stats.hypergeom(
        cell.base_trials + cell.trials, cell.base_passes + cell.passes, cell.trials
    )


def test_reference_values():
    assert statistics.wilson(1, 20) == pytest.approx((0.8389, 1), abs=1e-4)
    assert statistics.fisher(Trials(5, 5, 0, 5)) == pytest.approx(0.00397, abs=1e-5)
    assert statistics.fisher(Trials(30, 30, 0, 3)) == pytest.approx(0.000183, abs=1e-6)
    mcnemar = {Trials(1, 1, 0, 1): 8, Trials(0, 1, 1, 1): 2, Trials(1, 1, 1, 1): 90}
    assert statistics.permutation(mcnemar) == pytest.approx(0.0547, abs=1e-4)


@given(cells(200))
def test_wilson(cell):
    expected = stats.binomtest(cell.passes, cell.trials).proportion_ci(method="wilson")
    assert statistics.wilson(cell.passes / cell.trials, cell.trials) == pytest.approx(
        tuple(expected)
    )


@pytest.mark.parametrize("count", [2, 3, 4, 11, 50, 201, 202, 10**5])
def test_student(count):
    expected = stats.t.interval(0.95, count - 1, 1, 2 / count**0.5)
    assert statistics.mean_interval(1, 2, count) == pytest.approx(expected, rel=1e-6)


def test_no_change_in_few_cases_is_not_certainty():
    unseen = stats.binomtest(0, 10).proportion_ci().high
    assert statistics.unseen_interval(0, 10) == pytest.approx((-unseen, unseen))


@given(cells())
def test_fisher(cell):
    table = [
        [cell.passes, cell.trials - cell.passes],
        [cell.base_passes, cell.base_trials - cell.base_passes],
    ]
    assert statistics.fisher(cell) == pytest.approx(stats.fisher_exact(table, "less").pvalue)


@given(st.lists(cells(12), min_size=1, max_size=25))
def test_tarone(drawn):
    best = [(d := hypergeometric(cell)).pmf(d.support()[0]) for cell in drawn]
    k = next(k for k in range(1, 99) if sum(p <= ALPHA / k for p in best) <= k)
    flipped = {c for c in drawn if c.base_passes == c.base_trials and not c.passes}
    significant = {c for c in drawn if hypergeometric(c).cdf(c.passes) <= ALPHA / k}
    assert statistics.broken(Counter(drawn)) == flipped | significant


@given(st.lists(cells(8), min_size=1, max_size=20))
def test_permutation(drawn):
    total = reduce(np.convolve, [hypergeometric(c).pmf(range(c.trials + 1)) for c in drawn])
    expected = total[: sum(cell.passes for cell in drawn) + 1].sum()
    assert statistics.permutation(Counter(drawn)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("worse", "better"), [(210, 170), (1050, 950)], ids=["exact", "normal"])
def test_permutation_on_large_runs(worse, better):
    p = statistics.permutation({Trials(1, 1, 0, 1): worse, Trials(0, 1, 1, 1): better})
    assert p == pytest.approx(stats.binom.cdf(better, worse + better, 0.5), rel=0.01)


@pytest.mark.parametrize(
    ("count", "tolerance"), [(3, 1e-9), (12, 1e-9), (100, 0.015), (1200, 0.015)]
)
def test_sign_flip(count, tolerance):
    rng = random.Random(count)
    values = [round(rng.gauss(-1.2 / count**0.5, 1), 1) for _ in range(count)]
    expected = stats.permutation_test(
        [values],
        np.sum,
        permutation_type="samples",
        alternative="less",
        vectorized=True,
        random_state=0,
    )
    assert statistics.sign_flip(values) == pytest.approx(expected.pvalue, abs=tolerance)
    assert statistics.sign_flip(values) == statistics.sign_flip(reversed(values))


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def share_failed(change, *, cases=50, simulations=1000):
    """Of runs of 3 trials against 30, on a suite that is 70% stable, 20% flaky and 10% failing."""
    rng, failed = np.random.default_rng(0), 0
    for _ in range(simulations):
        flaky = rng.uniform(0.3, 0.95, cases // 5)
        rates = np.concatenate([[0.995] * (cases * 7 // 10), flaky, [0.02] * (cases // 10)])
        pairs = Counter(
            zip(
                rng.binomial(30, rates).tolist(),
                rng.binomial(3, change(rates)).tolist(),
                strict=True,
            )
        )
        kinds = {Trials(before, 30, after, 3): count for (before, after), count in pairs.items()}
        failed += bool(statistics.broken(kinds)) or statistics.permutation(kinds) <= ALPHA
    return failed / simulations


@pytest.mark.parametrize(
    ("cases", "simulations", "most"), [(50, 1000, 0.05), (500, 400, 0.06), (2000, 400, 0.06)]
)
def test_false_alarms_are_rare(cases, simulations, most):
    assert share_failed(lambda rates: rates, cases=cases, simulations=simulations) <= most


def test_one_broken_case_is_caught():
    assert share_failed(lambda rates: np.concatenate([[0], rates[1:]])) >= 0.99


def test_a_broad_drop_is_caught():
    assert share_failed(lambda rates: rates * 0.9) >= 0.9
