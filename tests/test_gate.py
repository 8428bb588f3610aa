from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalkit_plugins.analysis.comparison import Policy, compare, open_comparison
from evalkit_plugins.rendering.junit import to_junit
from evalkit_plugins.rendering.markdown import to_markdown
from support import PROMPTFOO, promptfoo_row, write_lines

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
        "errors": "1",
    }
    assert not Path("evalkit.duckdb").exists()


def test_settings(cli):
    Path("evalkit.toml").write_text(
        '[gate]\nfail_on = "suite"\nmax_errors = 1\n'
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
    root = ElementTree.fromstring(to_junit(all_broken(2, 1, fail_on=fail_on)))
    assert len(root.findall(".//failure")) == int(root.get("failures")) == failures
