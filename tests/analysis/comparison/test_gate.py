import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalkit import EvalkitError, InputError
from evalkit_plugins import gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import (
    Policy,
    compare,
    make_baseline,
    open_comparison,
    write_baseline,
)
from evalkit_plugins.rendering.junit import to_junit
from evalkit_plugins.rendering.markdown import to_markdown
from support import FIXTURES, PROMPTFOO, promptfoo_row, read_lines, write_lines

BEFORE, AFTER = (PROMPTFOO / f"regression-{x}-0.126.0.json" for x in "ab")
HOSTILE = "# <img src=x> | [a](b) `c` *d* _e_ ~~f~~ &amp; @all #1 https://x.y \\\n"
HOSTILE += "</details>]]>\0\x1b\uffff"


def test_exit_codes_and_files(cli):
    cli("baseline", BEFORE)
    cli("gate", BEFORE, "--baseline", "baseline.json")
    cli(
        "gate",
        AFTER,
        "--baseline",
        "baseline.json",
        "--markdown",
        "out/s.md",
        "--junit",
        "j.xml",
        code=3,
    )
    assert cli.json("gate", AFTER, "--min-pass-rate", "10%", code=4)["verdict"] == "cannot-judge"
    assert "pear case" in Path("out/s.md").read_text()
    assert ElementTree.parse("j.xml").getroot().attrib == {
        "name": "evalkit",
        "tests": "15",
        "failures": "2",
        "errors": "2",
    }
    assert not Path("evalkit.duckdb").exists()


def test_settings(cli):
    Path("evalkit.toml").write_text(
        '[gate]\nfail_on = "suite"\nmax_errors = 1\nallow = ["removed"]\n'
        'min_metric = {has = 0.6}\nknown_failures = ["lime case"]\n'
    )
    cli("gate", AFTER, "--baseline", BEFORE)
    cli("gate", AFTER, "--baseline", BEFORE, "--fail-on", "case", code=3)
    Path("evalkit.toml").write_text("[gate]\nmin_pass_rat = 0.9\n")
    assert "Did you mean 'min_pass_rate'" in cli.error("gate", AFTER)


@pytest.mark.parametrize("share", ["90", "nan", "-1"])
def test_a_share_out_of_range_is_wrong_usage(cli, share):
    cli("gate", BEFORE, f"--min-pass-rate={share}", code=2)


def all_broken(cases, systems, **policy):
    for name, passed in (("a.jsonl", True), ("b.jsonl", False)):
        rows = (
            promptfoo_row(n, s, passed=passed, vars={"q": f"{HOSTILE}{n}"}, error=HOSTILE * 50)
            | {"provider": {"id": f"{HOSTILE * 3}{s}"}}
            for n in range(cases)
            for s in range(systems)
        )
        write_lines(name, rows)
    with open_comparison("a.jsonl", "b.jsonl") as opened:
        return compare(*opened, Policy(**policy), every_cell=True)


def test_markdown_is_short_and_text_stays_text():
    text = to_markdown(all_broken(20, 100))
    assert len(text) < 65_000
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    assert {child.type for token in tokens for child in token.children or ()} == {"text"}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h2"]
    assert not any(bait in text for bait in ("@all", "#1", "https://", "\0", "\x1b"))


@pytest.mark.parametrize(("fail_on", "failures"), [("case", 2), ("suite", 0)])
def test_junit_is_well_formed_and_fails_with_the_gate(fail_on, failures):
    root = ElementTree.fromstring(to_junit(all_broken(1, 2, fail_on=fail_on)))
    assert len(root.findall(".//failure")) == int(root.get("failures")) == failures


def graded(path, **systems):
    """A letter for each case: passed, failed, errored or unjudged."""
    grades = {"P": {"passed": True}, "F": {"passed": False}, "E": {"error": "down"}, "U": {}}
    rows = [
        {"id": f"q{n}", "model": system, "passed": None} | grades[letter]
        for system, letters in systems.items()
        for n, letter in enumerate(letters)
    ]
    return write_lines(path, rows)


def gated(base, run, **policy):
    with open_comparison(base, run) as opened:
        return compare(*opened, Policy(**policy))


def baseline_of(run):
    with open_workspace([run]) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return "baseline.json"


@pytest.mark.parametrize("as_base", [str, baseline_of])
@pytest.mark.parametrize(
    ("before", "verdict"), [("PEEE", "cannot-judge"), ("UUUU", "cannot-judge"), ("PPEU", "pass")]
)
def test_cells_that_the_baseline_never_graded(as_base, before, verdict):
    base = as_base(graded("a.jsonl", x="PPPP", y=before))
    run = graded("b.jsonl", x="PPPP", y="PPFF")
    found = gated(base, run)
    assert found.verdict == verdict
    assert f"{4 - before.count('P')} cases on y could not" in found.findings[0].message
    assert gated(base, run, allow=["unpaired"]).verdict == "pass"


@pytest.mark.parametrize(("letters", "verdict"), [("PUUU", "cannot-judge"), ("PPPU", "pass")])
def test_a_pass_rate_that_leaves_out_ungraded_cells(letters, verdict):
    found = gated(None, graded("a.jsonl", x=letters), min_pass_rate=0.9)
    assert found.verdict == verdict
    assert f"covers only {letters.count('P')} of 4 results" in found.findings[0].message
    assert (b"<error" in to_junit(found)) == (verdict != "pass")


def test_a_system_is_missed_against_superevals_baseline():
    rows = json.loads(BEFORE.read_text())["results"]["results"]
    run = write_lines("alpha.jsonl", [row for row in rows if row["provider"]["label"] == "alpha"])
    base = FIXTURES / "supereval" / "baseline-regression-a.json"
    found = gated(base, run)
    assert (found.verdict, found.missing_systems) == ("cannot-judge", ["candidate"])
    assert gated(base, BEFORE).verdict == "pass"


def test_failing_on_thresholds_without_any():
    [reason] = gated(BEFORE, BEFORE, fail_on="thresholds").reasons
    assert "`fail_on='thresholds'`, and no threshold" in reason.message


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file.pop("evalkit_format"),
        lambda file: file["systems"].append(file["systems"][0]),
        lambda file: file["cases"][0]["tests"][0]["results"]["score"][0].append(0),
    ],
    ids=["no format", "system twice", "no values"],
)
def test_a_baseline_that_was_edited_into_nonsense(edit):
    run = graded("a.jsonl", x="PP")
    file = json.loads(Path(baseline_of(run)).read_text())
    edit(file)
    with pytest.raises(InputError, match="malformed baseline"):
        gated(write_lines("edited.json", [file]), run)


@pytest.mark.parametrize("command", [("baseline", "-o"), ("gate", "--junit")])
def test_an_output_does_not_replace_an_input(cli, command):
    rows = read_lines(graded("a.jsonl", x="PP"))
    assert "it is an input" in cli.error(*command, "./a.jsonl", "a.jsonl")
    assert read_lines("a.jsonl") == rows


def test_a_largest_drop_that_no_pass_rate_could_reach():
    with pytest.raises(EvalkitError, match="cannot fall by 5"):
        gated(BEFORE, AFTER, max_drop=5)


def test_only_a_pass_is_true(team):
    base = team.failing()
    assert gate(team.failing(), base)
    assert not gate(team.failing(1), base)
    assert not gate(team.failing(cases=10), base)


def test_a_misspelt_status_is_refused(team):
    with pytest.raises(ValueError, match="broke"):
        gate(team.failing(1), team.failing()).having("brok")


def test_a_case_cannot_be_swapped_for_another(team):
    before, after = (team.file({"id": name, "passed": True} for name in n) for n in ("abc", "abd"))
    assert [reason.code for reason in team.gate(before, after).reasons] == ["removed"]
    assert gate(after, before, allow=["removed"])


def test_the_headline_counts_what_was_not_judged(team):
    found = gate(team.failing(0, models="ab"), team.failing(models="a"), known_failures=["q0"])
    assert "1 allowed to fail, 1 new system not compared" in repr(found)


@pytest.mark.parametrize(
    ("cases", "broken", "verdict"),
    [(5, 5, "fail"), (5, 3, "fail"), (2, 2, "fail"), (5, 2, "pass"), (1, 1, "pass")],
)
def test_a_small_suite_that_mostly_broke_fails_as_a_suite(team, cases, broken, verdict):
    before, after = team.failing(cases=cases), team.failing(*range(broken), cases=cases)
    assert gate(after, before, fail_on="suite").verdict == verdict


def test_a_missed_slice_minimum_names_its_cases_when_others_broke(team):
    def run(*failed):
        return team.run(lambda n, _: {"passed": n not in failed, "metadata": {"safety": n < 3}})

    found = gate(run(1, 7), run(1), min_pass_rate="safety=true:100%")
    assert found.reasons[0].message.endswith("(1 of 3 cases failed: q1)")


def test_a_cell_that_was_rerun_is_listed_once(team):
    def passes(cases, trials):
        return [{"id": c["producer_id"], "model": "m", "passed": True} for c in cases] * trials

    found = gate(team.failing(4), team.failing(), rerun=passes)
    listing = [each.title for each in found.outline().sections if "q4" in str(each.rows)]
    assert (found.verdict, listing) == ("pass", ["Re-run (1)"])


@pytest.mark.parametrize("option", ["--junit", "--markdown", "--html"])
def test_an_output_cannot_be_stdout(cli, option):
    assert "takes a file" in cli("gate", BEFORE, option, "-", code=2).stderr


@pytest.mark.parametrize(
    "marked",
    [
        lambda flag: {"allow_failure": flag},
        lambda flag: {"allow_failure": "TRUE" if flag else "FALSE", "metadata": {"topic": "a"}},
        lambda flag: {"metadata": {"allow_failure": flag}},
        lambda flag: {"metadata": {"allow_failure": True}} if flag else {},
    ],
    ids=["a column", "a column of text", "in metadata", "in few rows"],
)
def test_allow_failure_marks_a_case_and_is_no_grade(team, marked):
    def run(*failed):
        return team.run(lambda case, _: {"passed": case not in failed} | marked(case == 1))

    assert team.gate(run(), run(1)).verdict == "pass"
    assert team.gate(run(), run(2)).verdict == "fail"
    assert team.gate(run(1), team.failing()).verdict == "pass"


def test_compare_gives_the_gates_verdict(team, cli):
    runs = team.failing(), team.failing(1)
    settings = '[gate]\nbaseline = "other.json"\nknown_failures = ["q1"]\n'
    Path("evalkit.toml").write_text(settings)
    assert cli("compare", *runs).stdout.startswith("PASS")
    Path("evalkit.toml").write_text(settings + "min_metric = { score = 2 }\n")
    assert cli("compare", *runs).stdout.startswith("FAIL")
    Path("evalkit.toml").write_text(settings + "[compare]\nknown_failures = []\n")
    assert cli("compare", *runs).stdout.startswith("FAIL: 1 case broke")


@pytest.mark.parametrize("base", ["main.jsonl", "baseline.json"])
def test_a_test_that_lost_every_assertion_does_not_pass(cli, base):
    def run(name, *of_first, reason="All assertions passed"):
        tests = [of_first, [{"type": "is-json"}]]
        rows = [
            promptfoo_row(n, testCase={"vars": {"n": n}, "assert": list(asserts)})
            for n, asserts in enumerate(tests)
        ]
        rows[0]["gradingResult"] = {"pass": True, "reason": reason}
        return write_lines(name, rows)

    checks = {"type": "is-json"}, {"type": "contains", "value": "a"}
    cli("baseline", run("main.jsonl", *checks), "-o", "baseline.json")
    cli("gate", run("pr.jsonl", checks[0]), "--baseline", base)
    cli("gate", run("export.jsonl"), "--baseline", base)
    said = cli("gate", run("pr.jsonl", reason="No assertions"), "--baseline", base, code=4).stdout
    assert "1 case lost every assertion" in said
    cli("accept", "pr.jsonl", "--baseline", "baseline.json")
    cli("gate", "pr.jsonl", "--baseline", "baseline.json")


@pytest.mark.parametrize("base", ["main.jsonl", "baseline.json"])
def test_empty_answers_do_not_pass_for_refusals(cli, base):
    def run(name, empty):
        outputs = ("" if n < empty else "No." for n in range(30))
        rows = (promptfoo_row(n, response={"output": text}) for n, text in enumerate(outputs))
        return write_lines(name, rows)

    cli("baseline", run("main.jsonl", 3), "-o", "baseline.json")
    cli("gate", run("pr.jsonl", 12), "--baseline", base)
    said = cli("gate", run("pr.jsonl", 30), "--baseline", base, code=4).stdout
    assert "many results are empty" in said
    cli("accept", "pr.jsonl", "--baseline", "baseline.json", "--case", "n=29")
    cli("gate", "pr.jsonl", "--baseline", base, code=4)
    cli("accept", "pr.jsonl", "--baseline", "baseline.json")
    cli("gate", "pr.jsonl", "--baseline", "baseline.json")
