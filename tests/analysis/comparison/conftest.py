from itertools import count

import pytest

import evalkit
from evalkit_plugins import gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, write_baseline
from support import write_lines


class Team:
    """Runs are made of `grade(case, trial)`, which gives a result's fields."""

    def __init__(self):
        self.numbers = count()

    def run(self, grade, *, cases=20, trials=1, models="m"):
        rows = [
            {"id": f"q{case}", "model": model, "trial": trial} | grade(case, trial)
            for case in range(cases)
            for model in models
            for trial in range(trials)
        ]
        return self.file(rows)

    def failing(self, *failed, **sizes):
        return self.run(lambda case, _: {"passed": case not in failed}, **sizes)

    def file(self, rows):
        return write_lines(f"run-{next(self.numbers)}.jsonl", rows)

    def store(self, nights):
        """Oldest first."""
        runs = []
        for night, path in enumerate(nights):
            options = evalkit.Options(suite="s", auto_tags={"commit": f"c{night}"})
            runs += [added.run for added in evalkit.ingest(path, "evalkit.duckdb", options).runs]
        return runs

    def baseline(self, nights):
        runs = self.store(nights) if len(nights) > 1 else nights
        with open_workspace(runs, "evalkit.duckdb") as workspace:
            write_baseline(make_baseline(workspace), "baseline.json")
        return runs

    def gate(self, nights, run, **policy):
        """Against the runs and against their baseline file, which must agree."""
        runs = self.baseline(nights if isinstance(nights, list) else [nights])
        found, again = (
            gate(run, base, store="evalkit.duckdb", **policy) for base in (runs, "baseline.json")
        )
        # Only a stored run knows the bytes that it was read from.
        findings = [[r for r in f.findings if r.code != "same-run"] for f in (found, again)]
        assert (findings[0], found.cells) == (findings[1], again.cells)
        assert found.systems[0].deltas == again.systems[0].deltas
        return found


@pytest.fixture
def team():
    return Team()
