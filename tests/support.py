"""Helpers that tests import."""

import json
import re
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import zstandard

import evalkit
from evalkit.testing import ContractError
from evalkit_plugins.analysis import open_workspace, summarize

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
PROMPTFOO = FIXTURES / "promptfoo"
BASIC = PROMPTFOO / "basic-0.126.0.jsonl"
EVALKIT = str(Path(sysconfig.get_path("scripts"), "evalkit"))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().split(b"\n") if line]


def readable_bytes(path):
    """A file's bytes, and what can be recovered from each zstd frame in it, in use or not."""
    content = Path(path).read_bytes()
    pieces = [content]
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), content):
        decompress = zstandard.ZstdDecompressor().decompressobj().decompress
        with suppress(zstandard.ZstdError):
            pieces += map(decompress, _pieces_from(content, frame.start()))
    return b"".join(pieces)


def _pieces_from(content, at):
    """In DuckDB's file, a block starts with a checksum and ends with the next one's number."""
    headers, block = 3 * 4096, 65536
    if content[8:12] != b"DUCK":
        yield from (content[start : start + 4096] for start in range(at, len(content), 4096))
        return
    for _ in range(len(content) // block):
        link = at + block - (at - headers) % block - 8
        yield from (content[start : min(start + 4096, link)] for start in range(at, link, 4096))
        at = headers + int.from_bytes(content[link : link + 8], "little") * block + 8


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def file_of(**columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return write_lines(Path("results.jsonl"), [{"id": n} | row for n, row in enumerate(rows)])


def tables(paths, *, jobs=1, plugins=None, **options):
    """The run in some files, with the rows of its `cases` and `results` tables."""
    with evalkit.load(paths, evalkit.Options(**options), jobs=jobs, plugins=plugins) as [data]:
        cases, results = (list(evalkit.rows_of(data.batches(t))) for t in ("cases", "results"))
        return data.run, cases, results


def run_of(paths, **options):
    return tables(paths, **options)[0]


def totals(run):
    """Results, passed, failed, errors, systems and cases."""
    return run.results, run.passed, run.failed, run.errors, len(run.systems), run.cases


def systems_of(path, **options):
    """The summary of each system in a file, by name."""
    with open_workspace([path], options=evalkit.Options(**options)) as workspace:
        [summary] = summarize(workspace)
    return {system.name: system for system in summary.systems}


def figures_of(path):
    """The producer's figures for a file's first system."""
    return run_of(path).systems[0].figures


def promptfoo_row(test, column=0, *, passed=True, vars=None, **fields):
    """A Promptfoo row with only what is required."""
    case = {"vars": {"n": test} if vars is None else vars} | fields.pop("case", {})
    return {
        "testIdx": test,
        "promptIdx": column,
        "testCase": case,
        "provider": {"id": f"model-{column}"},
        "prompt": {"raw": f"Say {test}", "label": "Say {{n}}"},
        "response": {"output": "said"},
        "success": passed,
        "score": int(passed),
        "failureReason": int(not passed),
    } | fields


def plugins_with(*descriptors):
    """The installed plugins, and one more that provides some readers, resolvers or stores."""
    hooks = {
        f"evalkit_{kind}s": evalkit.hookimpl(
            lambda kind=kind: [item for item in descriptors if item.kind == kind]
        )
        for kind in {item.kind for item in descriptors}
    }
    plugins = evalkit.Plugins()
    plugins.register(SimpleNamespace(**hooks), "test")
    return plugins


def install(folder, distribution, entry_points):
    """Write the metadata that makes the modules in `folder` an installed package of plugins."""
    info = Path(folder, f"{distribution.replace('-', '_')}-1.0.dist-info")
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    lines = [f"{name} = {module}\n" for name, module in entry_points.items()]
    (info / "entry_points.txt").write_text("".join(["[evalkit]\n", *lines]))


def broken_by(check, plugin, *arguments, **options):
    """The rules that a reader, resolver or store breaks, by a contract of `evalkit.testing`."""
    try:
        check(plugin.name, *arguments, plugins=plugins_with(plugin), **options)
    except ContractError as error:
        return error.broken
    return {}


def assert_only(broken, rule, cause):
    assert list(broken) == [rule], broken
    assert cause in broken[rule], broken


def data_files(store):
    """The names of a Parquet store's tables, in a folder or a bucket."""
    return [name for name in store._backend.names("manifests") if name.endswith(".parquet")]
