"""`evalkit audit` beside the `evalint` command, where that is installed."""

import csv
import math
import random
import shutil
from itertools import accumulate
from string import ascii_lowercase

SYSTEMS = 10


def graded_rows(cases):
    """Systems of rising skill. One case in 50 is inverted, and one in 20 nearly repeats another."""
    rng, texts = random.Random(0), []
    # Plain words, since the peer refuses this CSV if it holds quotes and line breaks.
    words = ["".join(rng.choices(ascii_lowercase, k=rng.randint(2, 9))) for _ in range(15_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for case in range(cases):
        fresh = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(10, 30)))
        texts.append(f"{rng.choice(texts)} please" if texts and rng.random() < 0.05 else fresh)
        ease, slope = rng.gauss(0.5, 1.5), -2 if rng.random() < 0.02 else rng.uniform(0.3, 2)
        for system in range(SYSTEMS):
            skill = 2 * system / (SYSTEMS - 1) - 1
            passed = rng.random() < 1 / (1 + math.exp(-ease - slope * skill))
            yield f"item-{case}", texts[-1], f"model-{system}", int(passed)


def write_csv(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("item_id", "text", "system", "score"), *rows])


def beside_evalint(benchmark, evalkit):
    """Our title and command, then the peer's. Both do their whole default audit."""
    if not (evalint := shutil.which("evalint")):
        print("\nThe audit is skipped: there is no `evalint` on the PATH to time it beside.")
        return None
    cases = benchmark.sized(10_000)
    path = benchmark.made("audit.csv", write_csv, graded_rows(cases))
    title = f"`audit`, {cases:,} cases by {SYSTEMS} systems"
    return title, [evalkit, "audit", path], "`evalint`", [evalint, path]
