"""JUnit XML as various runners write it, and XML that must be refused."""

import subprocess
import sys

import pytest

import evalkit
from evalkit_plugins import gate
from support import BASIC, run_of, totals


@pytest.fixture
def report(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "report.xml").write_text(text, encoding=encoding)
        return path

    return write


def cases(path):
    return [(r.case.task, r.case.id, r.outcome) for r in evalkit.read(path)]


def test_a_real_pytest_run_over_two_models(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import pytest

@pytest.fixture
def server(word):
    yield
    assert word != "leak"

@pytest.mark.parametrize("word", ["fine", "leak"])
@pytest.mark.parametrize("model", ["gpt", "gpt-mini"])
def test_it(model, word, server, record_property):
    record_property("model", model)
    record_property("tone", 0.5)
    record_property("case_id", 7)
    assert model == "gpt"
""")
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", "--disable-plugin-autoload"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    results = list(evalkit.read(tmp_path / "out.xml"))
    assert [(r.system.name, r.case.id, r.outcome) for r in results] == [
        ("gpt", "test_it[fine]", "passed"),
        ("gpt", "test_it[leak]", "error"),
        ("gpt-mini", "test_it[fine]", "failed"),
        ("gpt-mini", "test_it[leak]", "failed"),
    ]
    assert results[0].metrics == {"tone": 0.5}


def test_pytest_reruns_are_not_passes(report):
    path = report("""<testsuite name="pytest">
      <testcase classname="t" name="a"/><testcase classname="t" name="b"/>
      <testcase classname="t" name="a"><failure/></testcase><testcase classname="t" name="b"/>
    </testsuite>""")
    assert cases(path) == [("t", "a", "failed"), ("t", "b", "passed")]
    assert [w.message for w in run_of(path).warnings] == ["1 test passed only on a rerun"]


def test_numeric_parameters_are_not_repeats(report):
    tests = "".join(f'<testcase name="add[{ids}]"/>' for ids in ("1-2", "2-2", "3-4"))
    assert run_of(report(f"<testsuite>{tests}</testsuite>")).cases == 3


def test_surefire_reruns_keep_the_last_verdict(report):
    path = report("""<testsuite name="A"><properties><property name="x" value="1"/></properties>
      <testcase classname="A" name="a" time="1,200.5"><flakyFailure message="no"/></testcase>
      <testcase classname="A" name="b"><failure message="no"/><rerunFailure/></testcase>
    </testsuite>""")
    assert cases(path) == [("A", "a", "passed"), ("A", "b", "failed")]
    first, _ = evalkit.read(path)
    assert (first.latency_ms, first.metadata, first.metrics) == (1200500, {"reruns": 1}, {})


def test_a_surefire_class_that_broke_or_was_disabled_has_no_name(report):
    path = report("""<testsuite name="A"><testcase name="" classname="A"><error/></testcase>
      <testcase name="" classname="B"><skipped/></testcase></testsuite>""")
    assert cases(path) == [("A", "A", "error")]


def test_a_suite_with_an_error_of_its_own_is_no_pass(report):
    path = report("""<testsuite name="A" errors="1">
      <testcase classname="A" name="a"/><error message="the VM exited"/></testsuite>""")
    assert cases(path) == [("A", "a", "passed"), (None, "A", "error")]


def test_a_report_that_is_only_named_like_ours_is_a_run(report):
    tests = '<testsuite><testcase name="a"/></testsuite>'
    assert run_of(report(f'<testsuites name="evalkit-demo">{tests}</testsuites>')).passed == 1


def test_an_interrupted_pytest_run_is_partial(report):
    run = run_of(
        report("""<testsuite name="pytest">
          <testcase classname="t" name="a"/><testcase time="0.000"/></testsuite>""")
    )
    assert (run.results, run.partial) == (1, True)


def jest_suite(count, **times):
    tests = (f'<testcase classname="{n}" name="{n}" time="{time}"/>' for n, time in times.items())
    return f'<testsuite name="bot" tests="{count}">{"".join(tests)}</testsuite>'


@pytest.mark.parametrize(
    ("suite", "outcomes", "codes"),
    [
        (jest_suite(1, slow=0.02, todo=0), ["passed"], ["skipped-tests"]),
        (jest_suite(2, slow=0.02, quick=0), ["passed", "passed"], []),
        (
            jest_suite(2, slow=1, quick=0, todo=0),
            ["passed", "unjudged", "unjudged"],
            ["maybe-todo"],
        ),
    ],
)
def test_a_jest_todo_is_no_pass(report, suite, outcomes, codes):
    assert [outcome for _, _, outcome in cases(report(suite))] == outcomes
    assert [warning.code for warning in run_of(report(suite)).warnings] == codes


def test_a_test_without_a_title_keeps_its_verdict(report):
    path = report(
        '<testsuite name="A"><testcase classname="" name=""><failure/></testcase></testsuite>'
    )
    assert cases(path) == [("A", "unnamed test", "failed")]


def test_two_pytest_suites_in_a_file_are_trials_and_not_reruns(report):
    suite = '<testsuite name="pytest"><testcase classname="t" name="a">{}</testcase></testsuite>'
    path = report(f"<testsuites>{suite.format('<failure/>')}{suite.format('')}</testsuites>")
    assert cases(path) == [("t", "a", "failed"), ("t", "a", "passed")]


def test_go_has_the_reason_in_the_text(report):
    path = report("""<testsuite><testcase classname="p" name="TestA">
      <failure message="Failed"><![CDATA[a_test.go:9: got 4]]></failure></testcase></testsuite>""")
    assert [result.reason for result in evalkit.read(path)] == ["a_test.go:9: got 4"]


def test_suites_stand_in_for_a_class_that_says_nothing(report):
    path = report("""<testsuites>
      <testsuite name="bot"><testsuite name="en"><testcase classname="test" name="hi"/></testsuite>
        <testsuite name="fr"><testcase classname="test" name="hi"/></testsuite></testsuite>
      <testsuite name="jest"><testcase classname="says hi" name="says hi"/></testsuite>
      <testsuite name="shard 2"><testcase classname="go/pkg" name="TestHi/en"/></testsuite>
      <testsuite name="broken.test.js" errors="1" tests="0"/><testsuite name="empty" errors="0"/>
    </testsuites>""")
    assert cases(path) == [
        ("bot > en", "hi", "passed"),
        ("bot > fr", "hi", "passed"),
        ("jest", "says hi", "passed"),
        ("go/pkg", "TestHi/en", "passed"),
        (None, "broken.test.js", "error"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_the_declared_encoding(report, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><testsuite><testcase name="é"/></testsuite>'
    assert cases(report(text, encoding)) == [(None, "é", "passed")]


def test_an_external_doctype_is_not_loaded(report, tmp_path):
    (tmp_path / "own.dtd").write_text('<!ATTLIST testcase status CDATA "notrun">')
    path = report(
        '<!DOCTYPE testsuite SYSTEM "own.dtd"><testsuite><testcase name="a"/></testsuite>'
    )
    assert totals(run_of(path))[:2] == (1, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>', ":1:.*declarations"),
        ("<testsuite>\n<testcase name='a'>\n</testsuite>", ":3:3: malformed XML: mismatched tag"),
        ("<testsuite>" * 201, "nested more than 200"),
        ('<?xml version="1.0" encoding="nope"?><testsuite/>', "encoding"),
    ],
)
def test_bad_xml_is_a_located_error(report, text, message):
    with pytest.raises(evalkit.InputError, match=message):
        run_of(report(text))


def test_our_own_report_is_not_a_run(report):
    with pytest.raises(evalkit.InputError, match="evalkit wrote"):
        run_of(report(gate(BASIC, BASIC).to_junit().decode()))


def test_a_grade_may_be_named_after_the_answer(report):
    names = "answer_relevancy", "prompt_alignment", "answer", "response_sec", "expected_total"
    listed = "".join(f'<property name="{name}" value="1"/>' for name in names)
    test = f'<testcase classname="t" name="a"><properties>{listed}</properties></testcase>'
    [result] = evalkit.read(report(f"<testsuite>{test}</testsuite>"))
    assert list(result.metrics) == ["answer_relevancy", "prompt_alignment"]
