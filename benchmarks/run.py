"""Time evalkit beside DuckDB's own unchecked load. Prints Markdown tables."""

import argparse
import gzip
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import audit
import inputs
import inspect_log
import shared_store
from measuring import megabytes, seconds, usage

EVALKIT = str(Path(sysconfig.get_path("scripts"), "evalkit"))
API = """
import sys, evalkit
if __name__ == "__main__":
    evalkit.ingest(sys.argv[1], "evalkit.duckdb", jobs=int(sys.argv[2]))
"""
PEER = """
import sys, duckdb
path = sys.argv[1]
query = "from read_csv(?)" if path.endswith(".csv") else "from read_json(?)"
if path.endswith(".json"):
    query = "select unnest(results.results, max_depth := 2)"
    query += " from read_json(?, maximum_object_size = 2000000000)"
with duckdb.connect("peer.duckdb") as db:
    db.execute("set enable_progress_bar = false")
    db.execute(f"create table results as {query}", [path])
"""
HASH = "import hashlib, sys; hashlib.file_digest(open(sys.argv[1], 'rb'), 'sha256')"


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def table(*header):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


class Benchmark:
    def __init__(self, folder, scale, rounds):
        self.folder, self.scale, self.rounds = folder, scale, rounds

    def sized(self, count):
        return max(4, int(count * self.scale))

    def made(self, name, write, rows):
        path = self.folder / f"{self.scale:g}-{name}"
        if not path.exists():
            write(draft := path.with_name(f"draft-{name}"), rows)
            draft.rename(path)
        return path

    def promptfoo(self, count, **shape):
        name = "-".join(["promptfoo", str(count), *map(str, shape.values())]) + ".jsonl"
        return self.made(name, inputs.write_lines, inputs.promptfoo_rows(count, **shape))

    def runs(self, count, rows):
        def write(folder, seeds):
            folder.mkdir(exist_ok=True)
            for seed in seeds:
                inputs.write_lines(folder / f"{seed}.jsonl", inputs.promptfoo_rows(rows, seed=seed))

        return self.made(f"{count}-runs-of-{rows}", write, range(count))

    def output_of(self, name, *arguments):
        """What a command writes to the path that is its last argument."""

        def write(path, _):
            *first, last = arguments
            command = [EVALKIT, *first, last.format(path)]
            subprocess.run(command, check=True, capture_output=True)

        return self.made(name, write, None)

    def store_of(self, name, *paths):
        return self.output_of(f"{name}.duckdb", "ingest", *paths, "--suite=benchmark", "--store={}")

    def large(self):
        count = self.sized(100_000)
        envelope = self.made("envelope.json", inputs.write_envelope, inputs.promptfoo_rows(count))
        generic = self.made("generic.jsonl", inputs.write_lines, inputs.generic_rows(4 * count))
        cores = min(os.cpu_count(), 4)
        table(
            "Input",
            "DuckDB",
            "CLI",
            f"API, `jobs={cores}`",
            "API, `jobs=1`",
            "Memory",
            "Store, and DuckDB's",
        )
        for title, path in [
            (f"Promptfoo JSONL, {count:,} rows", self.promptfoo(count)),
            (f"Promptfoo JSON, {count:,} rows", envelope),
            (f"Generic JSONL, {4 * count:,} rows", generic),
        ]:
            cli = [EVALKIT, "ingest", path]
            commands = [python(PEER, path), cli, python(API, path, cores), python(API, path, 1)]
            peer, *ours = seconds(commands, self.rounds)
            used, by_peer = usage(cli), usage(python(PEER, path))
            row(
                f"{title}, {path.stat().st_size / 1e6:,.0f} MB",
                f"{peer:.1f} s",
                *(f"{taken:.1f} s, {peer / taken:.2f}×" for taken in ours),
                f"{used.memory:.0f} MB",
                f"{used.written:.0f} and {by_peer.written:.0f} MB",
            )

    def shapes(self):
        table("Generic rows", "DuckDB", "CLI", "A tenth of the rows", "Memory")
        for title, suffix, write, count, shape in [
            ("gzip", "jsonl.gz", inputs.write_gzip, 200_000, {}),
            ("CSV of 110 columns", "csv", inputs.write_csv, 50_000, {"other_fields": 100}),
            ("50 metrics", "jsonl", inputs.write_lines, 50_000, {"metrics": 50}),
            ("200 systems", "jsonl", inputs.write_lines, 200_000, {"systems": 200}),
            ("one system", "jsonl", inputs.write_lines, 200_000, {"systems": 1}),
        ]:
            whole, tenth = (
                self.made(f"{title}-{rows}.{suffix}", write, inputs.generic_rows(rows, **shape))
                for rows in (self.sized(count), self.sized(count // 10))
            )
            cli = [EVALKIT, "ingest", whole]
            commands = [python(PEER, whole), cli, [EVALKIT, "ingest", tenth]]
            peer, ours, small = seconds(commands, self.rounds)
            row(
                f"{self.sized(count):,}, {title}",
                f"{peer:.1f} s",
                f"{ours:.1f} s, {peer / ours:.2f}×",
                f"{small:.2f} s",
                f"{usage(cli).memory:.0f} MB",
            )

    def commands(self):
        count = self.sized(100_000)
        base = self.promptfoo(count)
        store = ["--store", self.store_of("two-runs", base, self.promptfoo(count, seed=1))]
        file = self.output_of("baseline.json", "baseline", "latest~1", *store, "--output={}")
        jsonl, csv = (
            self.output_of(f"export.{kind}", "export", "latest", *store, "--output={}")
            for kind in ("jsonl", "csv")
        )
        before, after = (
            self.made(f"trials-{seed}.jsonl", inputs.write_lines, inputs.trials(5000, seed=seed))
            for seed in (0, 1)
        )
        commands = {
            "`show`": ["show", *store],
            "`compare`": ["compare", "latest~1", "latest", *store],
            "`baseline`": ["baseline", "latest", *store],
            "`gate` against that file": ["gate", "latest", "--baseline", file, *store],
            "`audit`": ["audit", "latest", *store],
            "`report --baseline`": ["report", "latest", "--baseline", "latest~1", *store],
            "`export` as JSONL": ["export", "latest", "-o", "out.jsonl", *store],
            "`export` as CSV": ["export", "latest", "-o", "out.csv", *store],
            "`ingest` of that JSONL": ["ingest", jsonl],
            "`ingest` of that CSV": ["ingest", csv],
            "`gate` on one case with 5,000 trials": ["gate", after, "--baseline", before],
        }
        ours = [[EVALKIT, *arguments] for arguments in commands.values()]
        peer, *times = seconds([python(PEER, base), *ours], self.rounds)
        table(
            f"On {count:,} results", "Time", f"Share of DuckDB's {peer:.1f} s", "Memory", "Writes"
        )
        for title, command, taken in zip(commands, ours, times, strict=True):
            used = usage(command)
            written = f"{used.written:.0f} MB" if used.written > 0.5 else ""
            row(title, f"{taken:.2f} s", f"{taken / peer:.2f}", f"{used.memory:.0f} MB", written)

    def sizes(self):
        nights = sorted(self.runs(12, 2000).iterdir())
        tiny = self.runs(self.sized(5000), 4)

        def one_by_one(store, paths):
            for path in paths:
                command = [EVALKIT, "ingest", path, "--store", store]
                subprocess.run(command, check=True, capture_output=True)

        table("Runs", "Files", "As gzip", "DuckDB store", "Parquet store")
        for title, files, store in [
            ("12 nights of 2,000 results", nights, self.made("nights.duckdb", one_by_one, nights)),
            (
                f"{self.sized(5000):,} of 4 results",
                list(tiny.iterdir()),
                self.store_of("tiny", tiny),
            ),
        ]:
            contents = [file.read_bytes() for file in files]
            packed = sum(len(gzip.compress(content, 6)) for content in contents)
            parquet = self.output_of(f"{store.stem}.parquet", "copy", store, "parquet:{}")
            sizes = (
                sum(map(len, contents)) / 1e6,
                packed / 1e6,
                megabytes(store),
                megabytes(parquet),
            )
            row(title, *(f"{size:.0f} MB" for size in sizes))

    def huge(self):
        table("Input", "CLI", "Memory")
        for count, shape in [(1_000_000, {}), (5_600, {"output_length": 80_000})]:
            path = self.promptfoo(self.sized(count), **shape)
            cli = [EVALKIT, "ingest", path]
            row(
                f"Promptfoo JSONL, {self.sized(count):,} rows, {path.stat().st_size / 1e6:,.0f} MB",
                f"{seconds([cli], 1)[0]:.1f} s",
                f"{usage(cli).memory:.0f} MB",
            )

    def small(self):
        tiny, many = self.promptfoo(12), self.runs(self.sized(500), 12)
        ingest_tiny = [EVALKIT, "ingest", tiny]
        self._beside_peers(
            ("`--help`", [EVALKIT, "--help"], "a bare interpreter", python("pass")),
            ("`plugins`", [EVALKIT, "plugins"], "a bare interpreter", python("pass")),
            ("`ingest`, 12 rows", ingest_tiny, "DuckDB", python(PEER, tiny)),
            ("API, 12 rows", python(API, tiny, 1), "DuckDB", python(PEER, tiny)),
            (
                f"`ingest`, {self.sized(500)} such files",
                [EVALKIT, "ingest", many],
                "one",
                ingest_tiny,
            ),
            rounds=5 * self.rounds,
        )

    def stored(self):
        large = self.promptfoo(self.sized(100_000))
        again = [EVALKIT, "ingest", large, "--suite", "benchmark"]
        title = "`ingest` of the large JSONL again"
        self._beside_peers(
            (title, again, "its SHA-256", python(HASH, large)),
            rounds=self.rounds,
            store=self.store_of("one-run", large),
        )
        count = self.sized(500)
        store = self.store_of("history", self.runs(count, 2000))
        table(f"On {count * 2000:,} results in {count} runs", "Time")
        for arguments in (["show"], ["history"], ["ingest", self.promptfoo(12)]):
            [taken] = seconds([[EVALKIT, *arguments]], self.rounds, store)
            row(f"`{arguments[0]}`", f"{taken:.2f} s")

    def shared(self):
        count = self.sized(1000)
        table(f"On {count:,} runs of 100 results", "Parquet folder", "DuckDB file")
        for title, times in shared_store.timings(self, EVALKIT, count):
            row(title, *(f"{taken:.2f} s" for taken in times))

    def inspect(self):
        if not inspect_log.is_available():
            print("\nThe Inspect part is skipped: it needs inspect_ai, pandas and pyarrow.")
            return
        count = self.sized(5_000)
        log = self.made("inspect.eval", inspect_log.write, count)
        title, peer = f"`ingest`, {count:,} Inspect samples", python(inspect_log.PEER, log, count)
        self._beside_peers(
            (title, [EVALKIT, "ingest", log], "`samples_df(full=True)`", peer), rounds=self.rounds
        )

    def audit(self):
        if pair := audit.beside_evalint(self, EVALKIT):
            self._beside_peers(pair, rounds=self.rounds)

    def _beside_peers(self, *pairs, rounds, store=None):
        table("Command", "Time", "Beside", "Its time", "Ratio")
        for title, command, peer_title, peer_command in pairs:
            ours, peer = seconds([command, peer_command], rounds, store)
            row(title, f"{ours:.3f} s", peer_title, f"{peer:.3f} s", f"{ours / peer:.3g}")


PARTS = (
    "large",
    "shapes",
    "huge",
    "small",
    "commands",
    "sizes",
    "stored",
    "shared",
    "inspect",
    "audit",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="shrink or grow the inputs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs are kept for reuse")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        benchmark = Benchmark(folder, arguments.scale, arguments.rounds)
        for part in arguments.parts or PARTS:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
