import bz2
import gzip
import lzma
import shutil
from pathlib import Path

import pytest
import zstandard

from evalkit import InputError
from evalkit._source import limits
from support import BASIC, FIXTURES, run_of, totals

COMPRESS = {
    "gz": gzip.compress,
    "zst": zstandard.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
each_kind = pytest.mark.parametrize("suffix", COMPRESS)


@each_kind
def test_joined_parts_read_as_the_plain_file(suffix):
    content, path = BASIC.read_bytes(), Path(f"{BASIC.name}.{suffix}")
    path.write_bytes(COMPRESS[suffix](content[:999]) + COMPRESS[suffix](content[999:]))
    run, plain = run_of(path), run_of(BASIC)
    assert (run.id, run.suite, totals(run)) == (plain.id, plain.suite, totals(plain))


@each_kind
def test_a_cut_file_is_refused(suffix):
    path = Path(f"run.jsonl.{suffix}")
    path.write_bytes(COMPRESS[suffix](BASIC.read_bytes())[:-3])
    with pytest.raises(InputError, match="data is damaged"):
        run_of(path)


@each_kind
def test_the_limit_on_expansion(suffix, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1 << 20)
    path = Path(f"run.jsonl.{suffix}")
    path.write_bytes(COMPRESS[suffix](b" " * (2 << 20)))
    with pytest.raises(InputError, match="limit of 500 times"):
        run_of(path)


def test_companions_may_be_compressed():
    results = min(FIXTURES.glob("lm*eval/**/results_*.json"))
    shutil.copytree(results.parent, "run")
    for path in list(Path("run").glob("samples_*")):
        Path(f"{path}.zst").write_bytes(zstandard.compress(path.read_bytes()))
        path.unlink()
    assert totals(run_of(Path("run", results.name))) == totals(run_of(results))
