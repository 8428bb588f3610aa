"""Whether a run is one that is stored already, and how the two differ."""

from math import isclose
from operator import attrgetter, itemgetter
from os.path import basename

from attrs import evolve

from evalkit._errors import InputError, Location
from evalkit._options import STORED_AS
from evalkit._records import Notice
from evalkit._runs import CI_TAGS, Run
from evalkit._store import RunData, Store
from evalkit._tables import rows_of

_CHECKSUM_COLUMNS = (
    "row_id",
    "outcome",
    "score",
    "latency_ms",
    "cost",
    "input_tokens",
    "output_tokens",
)
_metric = itemgetter("name", "value")
_evaluation = attrgetter("producer_id", "time", "options")


def is_same_run(stored: Run, data: RunData, store: Store) -> bool:
    """Whether both have one id, or are the same file, suite and tags read in different ways."""
    run = data.run
    if run.id in (stored.id, *stored.origins):
        return True
    if run.has_come_back:
        return False
    if stored.reader_version is None and _is_in_format_1(stored, data, store):
        return True
    return _is_reread(stored, run) and run.has_same_bytes(stored)


def _is_reread(stored: Run, run: Run) -> bool:
    """Whether it has the same suite and tags, but another reader or other options."""
    given = [(r.options.get("suite"), {basename(s.name) for s in r.sources}) for r in (stored, run)]
    if given[0] == given[1]:  # then any other suite or system comes from how the file was read
        stored = evolve(stored, suite=run.suite, systems=run.systems, assumed=run.assumed)
    differs = outdated(stored, run) or _differing_options(stored, run)
    return bool(differs) and stored.occasion == run.occasion


def _is_in_format_1(stored: Run, data: RunData, store: Store) -> bool:
    """Whether a format 1 run is this one. Its id omits most numbers, so those are compared too."""
    run = data.run
    if stored.id == data.id_in_format_1:
        if not stored.origins or run.has_same_bytes(stored):  # a database may have grown since
            return True
    elif not run.producer_id or _evaluation(stored) != _evaluation(run):
        return False
    return has_same_numbers(store.data(stored), data)


def has_same_numbers(one: RunData, other: RunData) -> bool:
    return _numbers(one) == _numbers(other)


def _numbers(data: RunData) -> int:
    """A checksum of each row's outcome and numbers, in any order."""
    return sum(
        hash(
            (
                frozenset(map(_metric, row["metrics"])),
                *(row[name] or 0 for name in _CHECKSUM_COLUMNS),
            )
        )
        for row in rows_of(data.batches("results"))
    )


def _differing_options(stored: Run, run: Run) -> list[str]:
    names = (stored.options.keys() | run.options.keys()) - {"tag"}
    differing = {name for name in names if stored.options.get(name) != run.options.get(name)}
    if stored.suite == run.suite:
        differing.discard("suite")  # the producer may have given the same
    tags = {*stored.options.get("tag", ()), *run.options.get("tag", ())}
    if any(stored.tags.get(name) != run.tags.get(name) for name in tags):
        differing.add("tag")  # by its value, since CI may have given the same
    return sorted(differing)


def _differing_figures(stored: Run, run: Run) -> list[str]:
    """The figures whose values differ. An id from row ids omits them, as some exports have none."""
    old = {(s.name, name): f.value for s in stored.systems for name, f in s.figures.items()}
    new = {(s.name, name): f.value for s in run.systems for name, f in s.figures.items()}
    return sorted({key[1] for key in old.keys() & new.keys() if not isclose(old[key], new[key])})


def conflict(stored: Run, run: Run) -> InputError | None:
    """Why `run` cannot be taken as stored already, although it is the same run."""
    names = {key: name for name, key in STORED_AS.items()}
    if options := [f"`{names.get(key, key)}=...`" for key in _differing_options(stored, run)]:
        what, differing = "options", options
    elif not outdated(stored, run) and (figures := _differing_figures(stored, run)):
        what, differing = "figures", figures
    else:
        return None
    return InputError(
        f"run {stored.id} is stored already, with other {what} ({', '.join(differing)})",
        location=Location(run.sources[0].name),
        hint=f"Add `replace=True` to remove that run from suite {stored.suite!r}, "
        f"and store the file with these {what} instead.",
        code="conflict",
    )


def in_place_of(stored: Run, run: Run) -> Run:
    """`run` as the replacement of `stored`, whose place in the history and CI tags it keeps."""
    ci_tags = {name: stored.tags[name] for name in CI_TAGS if name in stored.tags}
    tags = run.tags | ci_tags | run.options.get("tag", {})
    return evolve(run, time=stored.time if "time" in run.assumed else run.time, tags=tags)


def outdated(stored: Run, run: Run) -> Notice | None:
    if stored.format == run.format and stored.reader_version != run.reader_version:
        how = f"by another version of reader {run.format}, so its rows may be out of date"
    elif stored.format != run.format and stored.id != run.id:
        how = f"as {stored.format}, not as {run.format}"
    else:
        return None
    advice = "add `replace=True` to read the file again"
    return Notice("reader-changed", f"run {stored.id} was read {how}; {advice}")
