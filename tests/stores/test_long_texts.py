"""Texts of awkward sizes, in the compressed columns of the DuckDB store and in the others."""

import random
from operator import itemgetter

import evalkit
from evalkit import Case, Result, RunInfo, System, open_store, rows_of

BLOCK = 65536
# For each run, the lengths of its texts and the number of its rows.
SHAPES = [
    ([None], 3),
    ([0], 3),
    ([None, 0, 8], 2100),
    ([4095, 4096, BLOCK - 8, BLOCK, BLOCK + 1], 5),
    ([None, 0, 5 * BLOCK], 3),
    ([2_000_000], 1),
]


def results(noise, lengths, count):
    def text():
        length = noise.choice(lengths)
        return None if length is None else noise.randbytes(length).hex()[:length]

    return [
        Result(
            Case(f"c{n}", input=text()),
            System("bot"),
            passed=True,
            prompt=text(),
            output=text(),
            reason=text(),
            metadata={"note": text()},
        )
        for n in range(count)
    ]


def contents(data):
    cases, results = (rows_of(data.batches(table)) for table in ("cases", "results"))
    return sorted(cases, key=itemgetter("id")), sorted(results, key=itemgetter("position"))


def test_texts_read_back_exactly_after_appends_and_a_deletion():
    noise, store, expected = random.Random(0), open_store("history.duckdb"), {}
    for number, shape in enumerate(noise.sample(SHAPES, len(SHAPES))):
        with evalkit.load([RunInfo(suite=f"s{number}"), *results(noise, *shape)]) as [data]:
            store.add([data])
            expected[data.run.id] = contents(data)
    assert {run.id: contents(store.data(run)) for run in store.runs()} == expected
    store.delete(first := next(iter(expected)))
    del expected[first]
    assert {run.id: contents(store.data(run)) for run in store.runs()} == expected
