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


def ratings(rng: Generator, systems: int) -> Suite:
    """Those scores as a judge's 1 to 5."""
    fine = scores(rng, systems)
    return Suite(fine.system, fine.stable, lambda *run: np.rint(1 + 4 * fine.trials(*run)), worst=1)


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
    rng: Generator, suite: Suite, nights: int, change: str, has_base: bool
) -> tuple[bool, float]:
    """Whether one pull request fails, and its extra calls as a share of one run."""
    cells, broken = np.arange(len(suite.system)), rng.choice(suite.stable)

    def changed(trials: Floats) -> Floats:
        if change == "cell":
            trials[broken] = suite.worst
        elif change == "broad":
            trials[rng.random(trials.shape) < 0.1] = suite.worst
        return trials

    def draw(wanted: Flags, count: int) -> Round:
        drift = rng.normal(0, DRIFT)  # the sides are re-run at the same hour
        current = moments(changed(suite.trials(drift, count))[None])
        base = moments(suite.trials(drift, count)[None]) if has_base else None
        return Round(current, base, int(wanted.sum()) * count * (2 if has_base else 1))

    now, *earlier = (suite.trials(rng.normal(0, DRIFT), 1) for _ in range(nights + 1))
    history = moments(np.stack(earlier, axis=1))
    [found] = assess_all([Evidence(cells, suite.system, history, moments(changed(now)))])
    fresh = Confirmation(
        [found], [cells], np.ones(len(cells), bool), has_base=has_base, cap=default_cap(len(cells))
    )
    fresh.settle(draw)
    has_failed = (fresh.suspects & ~fresh.cleared).any() or any(
        suspect.outcome != "flaky" for suspect in fresh.systems
    )
    return bool(has_failed), fresh.calls / len(cells)


def measure(
    make: Maker, systems: int, nights: int, change: str, rounds: int, has_base: bool = True
) -> Floats:
    """The share of pull requests that fail, and their mean extra calls."""
    rng = np.random.default_rng(0)
    outcomes = [gate(rng, make(rng, systems), nights, change, has_base) for _ in range(rounds)]
    means: Floats = np.mean(outcomes, axis=0)
    return means


def table(rounds: int, repeats: str | None, has_base: bool) -> Iterator[list[str]]:
    makers: dict[str, Maker] = {"Verdicts": verdicts, "Scores": scores, "Ratings": ratings}
    if repeats:
        makers = {"Real runs": partial(real, read_repeats(repeats))}
    yield ["Suite", "Systems", "Trials", "False alarms", "Extra calls", "Broken case", "10% worse"]
    for (name, make), systems, nights in product(makers.items(), (1, 4), (1, 10)):
        sizes = {"none": rounds, "cell": rounds // 2, "broad": rounds // 10}
        (alarms, calls), (cell, _), (broad, _) = (
            measure(make, systems, nights, change, size, has_base) for change, size in sizes.items()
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
