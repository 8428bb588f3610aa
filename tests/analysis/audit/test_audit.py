import random
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import evalkit
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.audit import audit, spending
from evalkit_plugins.analysis.audit.duplicates import _candidates, near_duplicates
from support import PROMPTFOO, promptfoo_row, read_lines, write_lines

NAN = float("nan")
approx = pytest.approx


def rows_of(values, **fields):
    """A row for each cell. NaN is an error."""
    return [
        {"case_id": f"c{case:03}", "model": f"m{system:02}"}
        | ({"error": "timed out"} if value != value else {"score": value})
        | fields
        for case, row in enumerate(np.asarray(values, float).tolist())
        for system, value in enumerate(row)
    ]


def audited(*files, options=None, **given):
    """Each file is a path or a list of rows."""
    paths = [
        write_lines(f"run-{number}.jsonl", file) if isinstance(file, list) else file
        for number, file in enumerate(files)
    ]
    with open_workspace(paths, options=options) as workspace:
        return audit(workspace, **given)


def verdicts(cases, systems, seed=0):
    """Systems of rising skill."""
    rng = np.random.default_rng(seed)
    odds = rng.normal(0, 1.5, (cases, 1)) + np.linspace(-2, 2, systems)
    return (rng.logistic(size=odds.shape) < odds).astype(float)


def scores(cases, systems):
    return np.random.default_rng(1).normal(np.linspace(5, 6, systems), 1, (cases, systems)).round(3)


def alpha(values):
    covariance, cases = np.cov(values), len(values)
    return cases / (cases - 1) * (1 - covariance.trace() / covariance.sum())


def codes(notices):
    return [notice.code for notice in notices]


def by_name(found):
    return sorted(found.systems, key=lambda system: system.name)


pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("values", [verdicts(40, 7), scores(30, 5)], ids=["verdicts", "scores"])
def test_the_figures_are_the_textbooks(values):
    found, (cases, systems) = audited(rows_of(values)), values.shape
    assert found.reliability == approx(alpha(values))
    error = values.mean(axis=0).std(ddof=1) * (1 - alpha(values)) ** 0.5
    least = (
        stats.t.isf(0.05 / (systems * (systems - 1)), (cases - 1) * (systems - 1)) * 2**0.5 * error
    )
    assert found.smallest_difference == approx(least, rel=1e-6)
    for system, mean in zip(by_name(found), values.mean(axis=0), strict=True):
        assert system.mean == system.adjusted == approx(mean)
        assert system.rank == 1 + (values.mean(axis=0) > mean + least).sum()
        assert len(system.tied_with) == (abs(values.mean(axis=0) - mean) <= least).sum() - 1
    for case, row in zip(found.cases, values, strict=True):
        assert case.difficulty == approx(row.mean())
        rest = values.sum(axis=0) - row
        assert case.discrimination == (approx(stats.pearsonr(row, rest)[0]) if row.std() else None)


@pytest.mark.parametrize(
    ("values", "slack"),
    [
        (verdicts(60, 7), 1e-9),
        (scores(12, 6), 1e-9),
        (scores(12, 7).round(), 1e-9),
        (scores(12, 12), 0.04),
        (verdicts(8, 24)[:, np.random.default_rng(0).permutation(24)], 0.04),
    ],
    ids=["verdicts", "scores", "ties", "seeded scores", "seeded verdicts"],
)
def test_p_is_the_permutation_tests(values, slack):
    values = np.vstack([values, values.max() + values.min() - values[:3]])
    found = audited(rows_of(values))
    tested = [(c, row) for c, row in zip(found.cases, values, strict=True) if c.p is not None]
    assert len(tested) >= 2
    for case, row in tested:
        rest = values.sum(axis=0) - row
        expected = stats.permutation_test(
            [row],
            lambda dealt, axis, rest=rest: (dealt @ rest).round(8),
            permutation_type="pairings",
            alternative="less",
            n_resamples=20_000,
            random_state=1,
        ).pvalue
        assert case.p == approx(expected, abs=slack if expected > 0.1 else slack / 4)
        assert case.kind == ("inverted" if case.p <= 0.05 else "leaning")
    assert audited(rows_of(values)[::-1]).cases == found.cases


def test_kinds_and_what_they_cost():
    ladder = [[int(system >= step) for system in range(6)] for step in (1, 2, 3, 4, 5)] * 3
    odd = [[1] * 6, [1] * 5 + [NAN], [0] * 6, [1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]]
    found = audited(rows_of([*odd, [1] + [NAN] * 5, *ladder], cost=0.5))
    assert [case.kind for case in found.cases[:7]] == [
        *("always passed", "always passed", "always failed", "inverted", "leaning"),
        *("ordinary", "ordinary"),
    ]
    assert found.cases[3].p == 0.05
    spent = spending(found.having("always passed"))
    assert (spent.results, spent.cost, spent.tokens) == (12, 6, None)


def test_missing_cells_are_fitted_by_least_squares():
    values = scores(25, 5)
    values[np.random.default_rng(2).random(values.shape) < 0.15] = NAN
    cases, systems = np.nonzero(np.isfinite(values))
    design = np.hstack([np.eye(25)[cases], np.eye(5)[systems]])
    fitted = np.linalg.lstsq(design, values[cases, systems], rcond=None)[0]
    noise = np.square(design @ fitted - values[cases, systems]).sum() / (len(cases) - 29)
    contrasts = np.hstack([np.zeros((5, 25)), np.eye(5) - 1 / 5])
    error = noise * (contrasts @ np.linalg.pinv(design.T @ design) @ contrasts.T).trace() / 4
    found = audited(rows_of(values))
    assert [s.adjusted for s in by_name(found)] == approx(fitted[:25].mean() + fitted[25:])
    assert found.reliability == approx(1 - error / fitted[25:].var(ddof=1))
    assert found.coverage == approx(np.isfinite(values).mean())
    assert [s.errors for s in by_name(found)] == np.isnan(values).sum(axis=0).tolist()


def test_a_system_gains_nothing_by_missing_the_hard_cases():
    found = audited(rows_of([[1, 1, 1]] * 10 + [[0, 1, 1]] * 10 + [[NAN, 0, 0]] * 30))
    last = found.systems[-1]
    assert (last.name, last.mean, last.rank) == ("m00", 0.5, 3)
    assert [s.mean for s in found.systems[:2]] == [0.4, 0.4]
    assert (codes(found.gaps), found.verdict(0.1)) == (["low-coverage"], "cannot-judge")


@pytest.mark.parametrize(("lead", "ranks"), [(5, [1, 1, 1]), (6, [1, 2, 2])])
def test_a_lead_of_five_verdicts_is_a_tie(lead, ranks):
    found = audited(rows_of([[1, 0, 0]] * lead + [[1, 1, 1]] * 50))
    assert [system.rank for system in found.systems] == ranks


@pytest.mark.parametrize(
    ("values", "gap"),
    [
        ([[1], [0]] * 5, "one-system"),
        ([[NAN, NAN]] * 8, "nothing-graded"),
        ([[1, NAN], [NAN, 0]] * 5, "no-shared-cases"),
        ([[1, 0]] * 20, "few-systems"),
        ([[1, 1, 0]], "few-cases"),
        ([[1, 1, 0]] * 5, "few-cases"),
        ([[NAN, 1, 1, 0]] * 20, "unranked"),
        ([[1, 0, NAN, NAN, NAN], *[[NAN, NAN, 1, 1, 0]] * 20], "unranked"),
    ],
)
def test_missing_evidence_never_passes(values, gap):
    found = audited(rows_of(values))
    assert codes(found.gaps) == [gap]
    assert found.verdict(0) == "cannot-judge"


@pytest.mark.parametrize("values", [[[1, 1, 1]] * 9, [[7, 7, 7]] * 9, np.tile(np.eye(3), (3, 1))])
def test_systems_that_do_not_differ_give_no_reliability(values):
    found = audited(rows_of(values))
    assert (found.reliability, found.verdict(0.5)) == (0, "fail")
    assert [system.rank for system in found.systems] == [1, 1, 1]
    assert found.reduced.cases == found.cases


def test_too_few_systems_cannot_prove_an_inversion():
    found = audited(rows_of([[0, 0, 1, 1, 1]] * 9 + [[1, 1, 0, 0, 0]]))
    assert (found.cases[-1].kind, found.cases[-1].p) == ("leaning", 0.1)
    assert codes(found.notes) == ["inversion-unprovable"]


@pytest.mark.parametrize("factor", [1e-200, 1e200, -3])
def test_the_unit_changes_nothing(factor):
    values = scores(20, 5)
    plain = audited(rows_of(values))
    scaled = audited(rows_of(values * factor), lower_is_better=factor < 0)
    assert scaled.reliability == approx(plain.reliability)
    assert scaled.smallest_difference / abs(factor) == approx(plain.smallest_difference)
    assert [(s.name, s.rank) for s in scaled.systems] == [(s.name, s.rank) for s in plain.systems]
    assert [case.kind for case in scaled.cases] == [case.kind for case in plain.cases]


@pytest.mark.parametrize(
    ("values", "cause"), [([[-1e308, 1e308]], "too large"), (np.ones((1, 1001)), "too many")]
)
def test_input_past_the_limits_is_refused(values, cause):
    with pytest.raises(evalkit.EvalkitError, match=cause):
        audited(rows_of(values))


def test_zero_or_one_scores_where_lower_is_better():
    found = audited(rows_of([[0, 0, 0]] + [[1, 0, 1]] * 8), lower_is_better=True)
    assert (found.measure, found.systems[0].name) == ("score", "m01")
    assert found.cases[0].kind == "always passed"


def test_a_named_metric():
    values = verdicts(12, 4)
    rows = [
        promptfoo_row(case, system, namedScores={"it's": value})
        for (case, system), value in np.ndenumerate(values)
    ]
    assert audited(rows).reliability == 0
    assert audited(rows, metric="it's").reliability == approx(alpha(values))
    with pytest.raises(evalkit.EvalkitError, match="The metrics are: it's, score"):
        audited(rows, metric="other")


def test_repeats_are_averaged_and_never_more_systems():
    nights = [verdicts(20, 4, seed) for seed in range(3)]
    found = audited(*map(rows_of, nights))
    assert [len(system.runs) for system in found.systems] == [3] * 4
    assert found.reliability == approx(alpha(np.mean(nights, axis=0)))
    assert audited([row for night in nights for row in rows_of(night)]).cases == found.cases


def test_a_row_id_counts_once_and_cached_rows_are_one_trial():
    def row(number, **fields):
        return promptfoo_row(0, id=f"row-{number}", **fields)

    cached = {"response": {"output": "said", "cached": True}}
    first = [row(0, passed=False), row(1, **cached), row(2, **cached)]
    assert audited(first, [row(0, passed=False), row(3, **cached)]).systems[0].mean == 0.5


def test_files_of_one_system_each_join_on_their_cases():
    values = verdicts(15, 3)
    for name, column in zip("abc", values.T, strict=True):
        rows = [{"case_id": f"c{case}", "score": value} for case, value in enumerate(column)]
        write_lines(f"{name}.jsonl", random.Random(name).sample(rows, len(rows)))
    found = audited("a.jsonl", "b.jsonl", "c.jsonl")
    assert found.reliability == approx(alpha(values))
    assert "named-by-file" in codes(found.notes)
    as_one = audited("a.jsonl", "b.jsonl", options=evalkit.Options(system="ours"))
    assert codes(as_one.gaps) == ["one-system"]


def test_different_systems_of_one_name_stay_apart():
    def night(template, passed):
        prompt = {"raw": "Say", "label": template}
        return [promptfoo_row(test, passed=passed, prompt=prompt) for test in range(3)]

    found = audited(night("Say {{n}}", True), night("Shout {{n}}", True), night("Say {{n}}", False))
    assert [system.name for system in by_name(found)] == ["model-0", "model-0 #2"]
    assert sorted(system.mean for system in found.systems) == [0.5, 1]
    assert "namesakes" in codes(found.notes)


@pytest.mark.parametrize(
    "names",
    [
        ("same-id-no-labels-0.126.0.json", "same-id-swapped-0.126.0.json"),
        ("basic-0.126.0.json", "basic-0.118.0.jsonl"),
    ],
    ids=["swapped columns", "less described"],
)
def test_the_same_systems_join(names):
    files = [PROMPTFOO / name for name in names]
    alone, together = audited(files[0]), audited(*files)
    assert [len(system.runs) for system in together.systems] == [2] * len(alone.systems)
    assert [(s.fingerprint, s.mean) for s in together.systems] == [
        (s.fingerprint, s.mean) for s in alone.systems
    ]


def test_namesake_cases_join_by_their_assertions():
    def run(column, expected, description):
        return [
            promptfoo_row(
                test,
                column,
                passed=value == "a",
                vars={"q": "same"},
                case={"assert": [{"type": "equals", "value": value}], "description": description},
            )
            for test, value in enumerate(expected)
        ]

    found = audited(run(0, "ab", "old"), run(1, "ba", "new"), run(2, "b", "new"))
    assert sorted((case.kind, case.graded) for case in found.cases) == [
        ("always failed", 3),
        ("always passed", 2),
    ]
    edited = audited(run(0, "a", "old"), run(1, "b", "old"))
    assert len(edited.cases) == 1
    assert "edited" in codes(edited.notes)


def test_positional_cases_join_only_when_asked():
    def run(column):
        return [promptfoo_row(test, column, vars={}, prompt={"label": "p"}) for test in range(4)]

    apart = audited(run(0), run(1))
    assert (len(apart.cases), codes(apart.notes)) == (8, ["positional"])
    assert len(audited(run(0), run(1), pair_by_position=True).cases) == 4


def alike(*inputs):
    return near_duplicates({"": given} if isinstance(given, str) else given for given in inputs)


def sentence(seed, length=30):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(2000)}" for _ in range(length))


@pytest.mark.parametrize(
    ("one", "other", "is_alike"),
    [
        ("What is the capital of France?", "what is  the capital of FRANCE", True),
        (sentence(0), sentence(0) + " answer briefly", True),
        (
            "请把下面这段话翻译成英文并解释其中的成语",
            "请把下面这段话翻译成英文并解释其中的成语吧",
            True,
        ),
        ({"q": sentence(0)}, {"q": sentence(0) + " please"}, True),
        ("What is the capital of France?", "What is the capital of Spain?", False),
        ("What is 2+3?", "What is 2-3?", False),
        ("yes", "no", False),
        ("", "", False),
        ({"key": evalkit.MASK}, {"key": evalkit.MASK}, False),
        ({"doc": sentence(0, 500), "q": "who?"}, {"doc": sentence(0, 500), "q": "when?"}, False),
    ],
    ids=range(10),
)
def test_near_duplicates(one, other, is_alike):
    assert alike(one, other) == ([[0, 1]] if is_alike else [])


def test_a_shared_template_makes_no_duplicates():
    texts = [f"{sentence('template', 200)} {sentence(n, 12)}" for n in range(30)]
    assert alike(*texts, texts[4] + " please") == [[4, 30]]


def test_planted_duplicates_are_all_found():
    texts = [sentence(n) for n in range(1000)]
    copies = [f"{text} {sentence(-n - 1, 5)}" for n, text in enumerate(texts[:200])]
    assert sorted(alike(*texts, *copies)) == [[n, 1000 + n] for n in range(200)]


def test_a_crowd_of_like_inputs_is_not_compared_pair_by_pair():
    crowd = np.tile(np.arange(64, dtype=np.uint32), (2000, 1))
    crowd[np.arange(2000), np.arange(2000) % 64] = 100 + np.arange(2000)
    assert 2000 <= len(_candidates(crowd)) < 2000 * 32


@pytest.mark.parametrize("seed", range(3))
def test_the_reduced_set_keeps_the_ranking(seed):
    values = np.vstack([verdicts(300, 6, seed), [[1, 1, 1, 0, 0, 0]] * 3])
    whole = audited(rows_of(values))
    assert len(whole.reduced.cases) < 250
    assert {case.kind for case in whole.reduced.cases} <= {"ordinary", "leaning"}
    part = audited(rows_of(values[[int(case.name[1:]) for case in whole.reduced.cases]]))
    assert part.reliability == approx(whole.reduced.reliability)
    after = {system.name: system for system in part.systems}
    for better, worse in combinations(whole.systems, 2):
        assert after[better.name].mean >= after[worse.name].mean or better.mean == worse.mean
        assert worse.name in better.tied_with or worse.name not in after[better.name].tied_with


def test_the_command(cli):
    values = np.vstack([[[1, 1, 1, 1, 0, 0, 0, 0], [1] * 8], verdicts(60, 8)])
    path = write_lines("run.jsonl", rows_of(values))
    found = cli.json("audit", path, "--fail-under", 0.5, "--save-reduced", "keep.jsonl")
    assert (found["cases"], found["systems"], found["verdict"]) == (62, 8, "pass")
    assert found["reliability"] == approx(alpha(values))
    assert found["always_pass"] == values.all(axis=1).sum()
    assert [(case["case"], case["p"]) for case in found["inverted"]] == [("c000", approx(1 / 70))]
    assert len(read_lines("keep.jsonl")) == found["reduced"]["cases"] < 62
    assert not Path("evalkit.duckdb").exists()

    evalkit.ingest(path, "evalkit.duckdb")
    shown = cli("audit", "latest", path, "--all", "--fail-under", 0.999, code=3).stdout
    assert shown.startswith("FAIL")
    assert "62 cases on 8 systems" in shown
    assert "c001" in shown.split("Always passed")[1]


def test_the_command_with_one_system(cli):
    path = write_lines("run.jsonl", rows_of([[1], [0]]))
    assert "only one system" in cli("audit", path).stdout
    assert cli.json("audit", path, "--fail-under", 0, code=4)["reliability"] is None
    cli("audit", path, "--fail-under", "nan", code=2)
