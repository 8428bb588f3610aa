"""How often the gate is wrong when it re-runs its suspects, and what that costs.

    python benchmarks/rerun_errors.py [--rounds 1000] [--repeats FILE.csv.gz] [--no-base]

It runs the gate's own statistics on seeded simulations, or at the rates of the real repeated runs
in a CSV file with the columns system, case, run and score.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
from attrs import frozen
from gate_errors import read_repeats
from numpy.random import Generator

from evalkit_plugins.analysis.comparison.confirmation.rule import Confirmation, Round, default_cap
from evalkit_plugins.analysis.comparison.inference.assessment import assess_all
from evalkit_plugins.analysis.comparison.inference.moments import (
    Evidence,
    Flags,
    Floats,
    Ints,
    Moments,
)

DRIFT = 0.3
"""The standard deviation of a run's log odds. A score's mean drifts by a twentieth of it."""


@frozen(eq=False)
class Suite:
    """One measure of its cells."""

    system: Ints
    stable: Ints
    """The cells that are nearly always good."""
    trials: Callable[[float, int], Floats]
    """Given a drift, so many trials of each cell."""
    worst: float = 0


Maker = Callable[[Generator, int], Suite]


def verdicts(rng: Generator, systems: int, cases: int = 100) -> Suite:
    """70% of the cases pass at 0.995, 20% at between 0.3 and 0.95, and 10% at 0.02."""
    place = np.arange(cases * systems) // systems / cases
    flaky = rng.uniform(0.3, 0.95, len(place))
    rates = np.select([place < 0.7, place < 0.9], [0.995, flaky], 0.02)[:, None]

    def trials(drift: float, count: int) -> Floats:
        odds = rates / (1 - rates) * np.exp(drift)
        return (rng.random((len(rates), count)) < odds / (1 + odds)).astype(float)

    return Suite(np.arange(len(rates)) % systems, np.flatnonzero(place < 0.7), trials)


def scores(rng: Generator, systems: int, cases: int = 100) -> Suite:
    """Each cell has a level between 0.5 and 0.95, and noise of 0.1."""
    levels = rng.uniform(0.5, 0.95, (cases * systems, 1))

    def trials(drift: float, count: int) -> Floats:
        return np.clip(levels + drift / 20 + rng.normal(0, 0.1, (len(levels), count)), 0, 1)

    return Suite(np.arange(len(levels)) % systems, np.arange(len(levels)), trials)


def ratings(rng: Generator, systems: int, cases: int = 100) -> Suite:
    """A judge's 1 to 3: a level between 1.5 and 3, with noise of 0.4, rounded."""
    levels = rng.uniform(1.5, 3, (cases * systems, 1))

    def trials(drift: float, count: int) -> Floats:
        return np.rint(levels + drift / 10 + rng.normal(0, 0.4, (len(levels), count))).clip(1, 3)

    return Suite(np.arange(len(levels)) % systems, np.flatnonzero(levels > 2.5), trials, worst=1)


def real(recorded: Sequence[Floats], rng: Generator, systems: int) -> Suite:
    """Each trial is one of its case's real results, drawn with replacement."""
    chosen = [recorded[n] for n in rng.permutation(len(recorded))[:systems]]
    rates = np.concatenate([runs.mean(axis=1, keepdims=True) for runs in chosen])
    return Suite(
        np.repeat(np.arange(systems), [len(runs) for runs in chosen]),
        np.flatnonzero(rates == 1),
        lambda _, count: (rng.random((len(rates), count)) < rates).astype(float),
    )


def moments(trials: Floats) -> Moments:
    *shape, count = trials.shape
    return Moments(np.full(shape, float(count)), trials.mean(axis=-1), trials.var(axis=-1))


def gate(
    rng: Generator, measures: Sequence[Suite], nights: int, change: str, has_base: bool
) -> tuple[bool, float]:
    """Whether one pull request fails, and its extra calls as a share of one run."""
    main = measures[0]
    cells, broken = np.arange(len(main.system)), rng.choice(main.stable)

    def run(count: int, drift: float, change: str = "none") -> Floats:
        trials = np.stack([each.trials(drift, count) for each in measures])
        if change == "cell":
            trials[0, broken] = main.worst
        elif change == "broad":
            trials[0, rng.random(trials[0].shape) < 0.1] = main.worst
        return trials

    def draw(wanted: Flags, count: int) -> Round:
        drift = rng.normal(0, DRIFT)  # the sides are re-run at the same hour
        base = moments(run(count, drift)) if has_base else None
        calls = int(wanted.sum()) * count * (2 if has_base else 1)
        return Round(moments(run(count, drift, change)), base, calls)

    history = moments(np.stack([run(1, rng.normal(0, DRIFT)) for _ in range(nights)], axis=2))
    now = moments(run(1, rng.normal(0, DRIFT), change))
    found = assess_all(
        [Evidence(cells, main.system, history[n], now[n]) for n in range(len(measures))]
    )
    every, cap = np.ones(len(cells), bool), default_cap(len(cells))
    fresh = Confirmation(found, [cells] * len(found), every, has_base=has_base, cap=cap)
    fresh.settle(draw)
    has_failed = (fresh.suspects & ~fresh.cleared).any() or any(
        suspect.outcome != "flaky" for suspect in fresh.systems
    )
    return bool(has_failed), fresh.calls / len(cells)


def measure(
    makers: Sequence[Maker],
    systems: int,
    nights: int,
    change: str,
    rounds: int,
    has_base: bool = True,
) -> Floats:
    """The share of pull requests that fail, and their mean extra calls."""
    rng = np.random.default_rng(0)
    outcomes = [
        gate(rng, [make(rng, systems) for make in makers], nights, change, has_base)
        for _ in range(rounds)
    ]
    means: Floats = np.mean(outcomes, axis=0)
    return means


def table(rounds: int, repeats: str | None, has_base: bool) -> Iterator[list[str]]:
    suites: dict[str, list[Maker]] = {
        "Verdicts": [verdicts],
        "Scores": [scores],
        "Ratings": [ratings],
        "Verdicts and 2 scores": [verdicts, scores, scores],
    }
    if repeats:
        suites = {"Real runs": [partial(real, read_repeats(repeats))]}
    yield ["Suite", "Systems", "Trials", "False alarms", "Extra calls", "Broken case", "10% worse"]
    for (name, makers), systems, nights in product(suites.items(), (1, 4), (1, 10)):
        sizes = {"none": rounds, "cell": rounds // 2, "broad": rounds // 10}
        (alarms, calls), (cell, _), (broad, _) = (
            measure(makers, systems, nights, change, size, has_base)
            for change, size in sizes.items()
        )
        shares = f"{alarms:.1%}", f"{calls:.0%}", f"{cell:.1%}", f"{broad:.0%}"
        yield [name, str(systems), f"1 against {nights}", *shares]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--repeats", metavar="FILE")
    parser.add_argument("--no-base", action="store_true", help="re-run only the pull request")
    given = parser.parse_args()
    for row in table(given.rounds, given.repeats, not given.no_base):
        sys.stdout.write(f"| {' | '.join(row)} |\n")
        sys.stdout.flush()
