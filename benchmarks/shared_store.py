"""Time commands on a Parquet store in a folder, beside the same runs in a DuckDB file."""

from measuring import seconds


def timings(benchmark, evalkit, count):
    """For each command, its title and its time on either store."""
    file = benchmark.store_of(f"{count}-small-runs", benchmark.runs(count, 100))
    folder = benchmark.output_of(f"{count}-small-runs.parquet", "copy", file, "parquet:{}")
    for arguments in (
        ["history"],
        ["history", "--limit", "20"],
        ["history", "--flaky"],
        ["show"],
        ["compare", "latest~1", "latest"],
    ):
        commands = [[evalkit, *arguments, "--store", at] for at in (f"parquet:{folder}", file)]
        yield f"`{' '.join(arguments)}`", seconds(commands, benchmark.rounds)
