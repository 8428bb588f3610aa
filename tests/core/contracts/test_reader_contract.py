"""Each rule passes a sound reader, and catches one that has just that fault."""

import itertools
import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from attrs import evolve
from msgspec.structs import replace

from evalkit import (
    Case,
    Claim,
    Figure,
    Reader,
    Result,
    RowError,
    Rows,
    RunBreak,
    RunInfo,
    Strength,
    System,
    Totals,
    line_reader,
    located_rows,
)
from evalkit.testing import check_reader
from support import BASIC, assert_only, broken_by, plugins_with, write_lines


def to_result(row):
    return Result(Case(row["probe"]), System("bot"), passed=row["nailed_it"])


ACME = line_reader("acme", to_result, fields=["probe", "nailed_it"])


@pytest.fixture
def sample():
    return write_lines("acme.jsonl", [{"probe": f"p{n}", "nailed_it": n > 1} for n in range(6)])


def one_by_one(source):
    yield from map(to_result, source.rows())


def with_random_ids(source):
    return (replace(result, id=uuid.uuid4().hex) for result in one_by_one(source))


def leaving_a_lock(source):
    Path(f"{source.path}.lock").touch()
    return one_by_one(source)


def slurping(source):
    text = source.path.read_text()
    yield from itertools.islice(one_by_one(source), len(text))


def passing_over_damage(source):
    rows = located_rows(source.rows().spans())
    return (to_result(row) for _, row in rows if not isinstance(row, RowError))


def admitting_damage(source):
    for _, row in located_rows(source.rows().spans()):
        yield RunInfo(partial=True) if isinstance(row, RowError) else to_result(row)


def parsing_for_itself(source):
    with source.path.open() as lines:
        yield from (to_result(json.loads(line)) for line in lines)


def placing_errors_at(at):
    def read(source):
        for _, row in located_rows(source.rows().spans()):
            yield RowError("bad row", at=at) if isinstance(row, RowError) else to_result(row)

    return read


def claiming(strength, when):
    return lambda source: Claim(strength, "mine") if when(source) else ACME.claim(source)


@pytest.mark.parametrize("read", [ACME.read, one_by_one, admitting_damage])
def test_a_sound_reader_passes(read, sample):
    assert broken_by(check_reader, evolve(ACME, read=read), sample, others=BASIC) == {}


@pytest.mark.parametrize(
    ("fault", "rule", "cause"),
    [
        ({"claim": lambda _: None}, "claims", "does not claim"),
        ({"claim": claiming(Strength.SHAPE, lambda s: s.sample)}, "leaves-others", "package.json"),
        (
            {"claim": claiming(Strength.SHAPE, lambda s: b"testIdx" in s.head)},
            "leaves-others",
            BASIC.name,
        ),
        ({"claim": lambda s: s.sample[0] and ACME.claim(s)}, "leaves-others", "IndexError"),
        ({"claim": lambda s: s.path.read_bytes() and ACME.claim(s)}, "lazy", "whole file"),
        (
            {"read": lambda s: (replace(r, reason=["a"]) for r in one_by_one(s))},
            "reads",
            "`Result.reason` must be str or None, not list",
        ),
        ({"read": with_random_ids}, "repeats", "another id"),
        ({"read": leaving_a_lock}, "repeats", "changes the file or its folder"),
        ({"read": lambda s: list(one_by_one(s))}, "lazy", "all 6 results"),
        ({"read": slurping}, "lazy", "whole file"),
        (
            {"read": lambda s: [Rows(s.rows().spans(), lambda row: to_result(row))]},
            "parallel",
            "another process",
        ),
        ({"read": passing_over_damage}, "truncated", "neither fails nor marks"),
        ({"read": parsing_for_itself}, "truncated", "JSONDecodeError"),
        ({"read": placing_errors_at(None)}, "truncated", "gives no line"),
        ({"read": placing_errors_at(0)}, "truncated", "is not at"),
    ],
)
def test_a_faulty_reader_breaks_its_rule(fault, rule, cause, sample):
    assert_only(broken_by(check_reader, evolve(ACME, **fault), sample, others=BASIC), rule, cause)


def test_a_document_must_not_be_loaded_whole_either():
    def claim(source):
        return Claim(Strength.SIGNATURE, "its probes") if "acme_probes" in source.outline else None

    def streaming(source):
        return map(to_result, source.document()["acme_probes"])

    def loading(source):
        return map(to_result, json.loads(source.path.read_text())["acme_probes"])

    rows = [{"probe": name, "nailed_it": True} for name in "ab"]
    Path("acme.json").write_text(json.dumps({"acme_probes": rows}))
    assert broken_by(check_reader, Reader("acme", claim, streaming), "acme.json") == {}
    assert (
        "whole file" in broken_by(check_reader, Reader("acme", claim, loading), "acme.json")["lazy"]
    )


def test_a_reader_that_is_outbid_for_its_own_sample_is_told_by_whom():
    timid = Reader("timid", lambda _: Claim(Strength.FALLBACK, "maybe"), one_by_one)
    assert "does not beat reader" in broken_by(check_reader, timid, BASIC)["claims"]


@pytest.mark.parametrize("locates", [True, False])
def test_a_cut_companion_must_be_the_file_that_is_named(locates, sample):
    def claim(source):
        return Claim(Strength.SIGNATURE, "an index") if "acme_rows" in source.outline else None

    def read(source):
        rows = source.companion(source.document()["acme_rows"])
        try:
            yield from one_by_one(rows)
        except RowError as fault:
            raise rows.error(fault) if locates else RowError(fault.message) from None

    Path("index.json").write_text(json.dumps({"acme_rows": sample}))
    broken = broken_by(check_reader, Reader("acme", claim, read), "index.json")
    if locates:
        assert broken == {}
    else:
        assert_only(broken, "truncated", "does not name that file")


@pytest.mark.parametrize("catches", [sqlite3.DatabaseError, ()])
def test_a_database_of_many_runs_fits_the_contract(catches):
    def claim(source):
        return Claim(Strength.SIGNATURE, "its table") if b"TABLE probes" in source.head else None

    def read(source):
        try:
            with closing(sqlite3.connect(source.path)) as database:
                for (run,) in database.execute("select distinct run from probes").fetchall():
                    yield RunBreak()
                    for (name,) in database.execute("select name from probes where run = ?", [run]):
                        yield Result(Case(name), System("bot"), passed=True)
        except catches as error:
            raise RowError(f"the database is damaged: {error}") from None

    with closing(sqlite3.connect("acme.db")) as database, database:
        database.execute("CREATE TABLE probes (run, name)")
        database.executemany("insert into probes values (?, ?)", [(n % 2, n) for n in range(999)])
    broken = broken_by(check_reader, Reader("acme", claim, read), "acme.db")
    assert list(broken) == ([] if catches else ["truncated"])


def test_a_rule_can_be_skipped_but_only_by_its_name(sample):
    eager = evolve(ACME, read=slurping)
    assert broken_by(check_reader, eager, sample, skip=["lazy"]) == {}
    with pytest.raises(ValueError, match="the rules are claims, "):
        broken_by(check_reader, eager, sample, skip=["lazyness"])


def test_no_samples_is_no_pass():
    with pytest.raises(ValueError, match="no samples"):
        broken_by(check_reader, ACME, Path().glob("*.jsonl"))


def test_the_failure_lists_every_broken_rule(sample):
    plugins = plugins_with(evolve(ACME, claim=lambda _: None, read=passing_over_damage))
    listing = r"^reader acme breaks its contract\n- claims: acme.jsonl: .*\n- truncated: "
    with pytest.raises(AssertionError, match=listing):
        check_reader("acme", sample, plugins=plugins)


@pytest.mark.parametrize(
    ("claimed", "cause"),
    [
        (Figure("accuracy", 4 / 6, mean_of="passed"), None),
        (Figure("accuracy", 0.5, mean_of="passed"), "accuracy is 0.5, but its rows average 0.666"),
        (Figure("f1", 0.5, mean_of="f1"), "its rows have no f1"),
        (RunInfo(reported=Totals(4, 2)), None),
        (RunInfo(reported=Totals(2, 4)), "reports 2 passed, but the reader finds 4"),
    ],
)
def test_a_reader_must_agree_with_its_producer(sample, claimed, cause):
    reader = evolve(ACME, read=lambda source: [claimed, *ACME.read(source)])
    broken = broken_by(check_reader, reader, sample)
    if cause:
        assert_only(broken, "agrees", cause)
    else:
        assert broken == {}
