"""A flipped bit is an error, and never another answer."""

import random
from pathlib import Path

import pytest

import evalkit
from evalkit import StoreError, open_store
from evalkit_plugins.analysis import open_workspace
from support import data_files, write_lines


def flipped(content, bit):
    damaged = bytearray(content)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


def ingest(location, rows):
    noise = random.Random(0)
    results = [
        {"id": n, "passed": n % 3 > 0, "output": noise.randbytes(500).hex()} for n in range(rows)
    ]
    store = open_store(location)
    evalkit.ingest(write_lines("run.jsonl", results), store)
    return store


def everything(store):
    with open_workspace(store=store) as workspace:
        return [workspace.rows(f"from {table} order by all") for table in evalkit.SCHEMAS]


@pytest.mark.parametrize(("rows", "has_blocks"), [(3, True), (600, True), (600, False)])
def test_a_flipped_bit_in_a_table(location, rows, has_blocks):
    store = ingest(location, rows)
    backend = store._backend
    if not has_blocks:  # as in format 1
        [head] = store._catalog.heads()
        head.manifest.files["results"].blocks = []
        store._catalog.change(head.run_id, lambda _: head.manifest)
    assert len(everything(store)[-1]) == rows
    for name in data_files(store):
        content = backend.read(name)
        backend.overwrite(name, flipped(content, len(content) * 4))
        with pytest.raises(StoreError, match=f"{name}: the file is damaged"):
            everything(store)
        backend.overwrite(name, content)


def test_a_flipped_bit_in_each_byte_of_a_manifest():
    store = ingest("parquet:store", 3)
    [manifest] = Path("store/manifests").glob("*/*.json")
    content = manifest.read_bytes()
    for byte in range(len(content)):
        manifest.write_bytes(flipped(content, byte * 8 + byte % 3))
        with pytest.raises(StoreError, match="the file is damaged"):
            store.runs()


def test_a_flipped_bit_in_a_duckdb_file_is_refused_or_changes_nothing():
    store, path = ingest("store.duckdb", 600), Path("store.duckdb")
    expected, content, refusals = everything(store), path.read_bytes(), 0
    for bit in random.Random(0).sample(range(len(content) * 8), 10):
        path.write_bytes(flipped(content, bit))
        try:
            assert everything(store) == expected
        except StoreError as error:
            refusals += "damaged" in str(error)
    assert refusals
