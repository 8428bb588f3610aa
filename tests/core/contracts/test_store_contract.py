"""Each rule passes a sound store, and catches one that has just that fault."""

import itertools
from contextlib import suppress

import pytest
from arro3.core import Array

from evalkit import (
    SCHEMAS,
    Store,
    StoreType,
    run_batch,
)
from evalkit.testing import check_store
from support import assert_only, broken_by


class Sound(Store):
    def __init__(self, kept):
        self.kept = kept

    def add(self, runs, replacing=()):
        read = {d.run.id: {table: list(d.batches(table)) for table in SCHEMAS} for d in runs}
        for run_id in replacing:
            del self.kept[run_id]
        self.kept.update(read | self.kept)

    def amend(self, run):
        self.kept[run.id] |= {table: [run_batch(table, [run])] for table in ("runs", "systems")}

    def scan(self, table, run_ids=None):
        return [
            b for id in (self.kept if run_ids is None else run_ids) for b in self.kept[id][table]
        ]

    def delete(self, run_id):
        del self.kept[run_id]


class FailsWhenEmpty(Sound):
    def scan(self, table, run_ids=None):
        if not self.kept:
            raise FileNotFoundError("the file is missing")
        return super().scan(table, run_ids)


class TakesNoIdsForAll(Sound):
    def scan(self, table, run_ids=None):
        return super().scan(table, run_ids or None)


class Overwrites(Sound):
    def add(self, runs, replacing=()):
        super().add(runs, {*replacing, *(self.kept.keys() & {data.run.id for data in runs})})


class WritesAsItReads(Sound):
    def add(self, runs, replacing=()):
        for data in runs:
            if data.run.id not in self.kept and not replacing:
                tables = self.kept[data.run.id] = {table: [] for table in SCHEMAS}
                for table in SCHEMAS:
                    tables[table] += data.batches(table)
        super().add(runs, replacing)


class DeletesFirst(Sound):
    def add(self, runs, replacing=()):
        for run_id in replacing:
            self.delete(run_id)
        super().add(runs)


class HidesFailures(Sound):
    def add(self, runs, replacing=()):
        with suppress(RuntimeError):
            super().add(runs, replacing)


class NeverReplaces(Sound):
    def add(self, runs, replacing=()):
        super().add(runs)


class AmendsOnlyRuns(Sound):
    def amend(self, run):
        self.kept[run.id]["runs"] = [run_batch("runs", [run])]


class LeavesResults(Sound):
    def delete(self, run_id):
        self.kept[run_id] |= {"runs": [], "systems": [], "cases": []}


class CutsTextAtNul(Sound):
    def scan(self, table, run_ids=None):
        for batch in super().scan(table, run_ids):
            if table == "results":
                at, field = batch.column_names.index("output"), batch.field("output")
                cut = [text and text.split("\0")[0] for text in batch["output"].to_pylist()]
                batch = batch.set_column(at, field, Array(cut, field.type))
            yield batch


def store_type(store):
    kept = {}
    return StoreType("mine", lambda location: store(kept.setdefault(location, {})))


def test_a_sound_store_passes_at_the_locations_that_it_is_given():
    numbers = itertools.count()
    assert broken_by(check_store, store_type(Sound), lambda: f"schema_{next(numbers)}") == {}
    assert next(numbers) > 1


@pytest.mark.parametrize(
    ("store", "rule", "cause"),
    [
        (FailsWhenEmpty, "empty", "missing"),
        (TakesNoIdsForAll, "round-trip", "scanned for no runs"),
        (Overwrites, "twice", "`runs.suite` is 'again'"),
        (WritesAsItReads, "abort", "after a failure in adding"),
        (DeletesFirst, "abort", "after a failure in replacing"),
        (HidesFailures, "abort", "hides a failure"),
        (NeverReplaces, "replace", "replaced by one of the same id"),
        (AmendsOnlyRuns, "amend", "`systems.template`"),
        (LeavesResults, "delete", "`results` has 6 rows, not 3"),
    ],
)
def test_a_faulty_store_breaks_its_rule(store, rule, cause):
    assert_only(broken_by(check_store, store_type(store)), rule, cause)


def test_a_store_that_alters_a_value_or_keeps_nothing_does_not_round_trip():
    assert "`results.output`" in broken_by(check_store, store_type(CutsTextAtNul))["round-trip"]
    forgetful = StoreType("mine", lambda _: Sound({}))
    assert "0 rows, not 2" in broken_by(check_store, forgetful)["round-trip"]
