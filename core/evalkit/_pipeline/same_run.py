"""Whether a run is one that is stored already, and how the two differ."""

from math import isclose

from attrs import evolve

from evalkit._errors import InputError, Location
from evalkit._options import STORED_AS
from evalkit._records import Notice
from evalkit._runs import CI_TAGS, Run
from evalkit._store import RunData


def is_same_run(stored: Run, data: RunData) -> bool:
    """It has the same id; or it is the same file, suite and tags, read in another way."""
    run = data.run
    if stored.id in (run.id, data.id_in_format_1):
        return True
    is_reread = stored.reader_version != run.reader_version or bool(_other_options(stored, run))
    return is_reread and stored.occasion == run.occasion and _has_same_bytes(stored, run)


def _has_same_bytes(stored: Run, run: Run) -> bool:
    if stored.reader_version is not None and run.reader_version is not None:
        return not set(stored.origins).isdisjoint(run.origins)
    # Format 1 gave no origin to a run that had companion files, or that shared its file.
    old = stored if stored.reader_version is None else run
    facts = [(r.producer_id, r.results, [s.name for s in r.systems]) for r in (stored, run)]
    hashes = [{source.hash for source in r.sources} for r in (stored, run)]
    return hashes[0] == hashes[1] and (bool(old.origins) or facts[0] == facts[1])


def _other_options(stored: Run, run: Run) -> list[str]:
    names = (stored.options.keys() | run.options.keys()) - {"tag"}
    differing = {name for name in names if stored.options.get(name) != run.options.get(name)}
    if any(
        stored.tags.get(n) != run.tags.get(n)
        for r in (stored, run)
        for n in r.options.get("tag", ())
    ):
        differing.add("tag")  # by its value, since CI may have given the same
    if stored.id != run.id and stored.format != run.format:
        differing.add("format")
    return sorted(differing)


def _other_figures(stored: Run, run: Run) -> list[str]:
    """An id from row ids leaves the figures out, since some exports of a run have none."""
    old = {(s.name, name): f.value for s in stored.systems for name, f in s.figures.items()}
    new = {(s.name, name): f.value for s in run.systems for name, f in s.figures.items()}
    return sorted({key[1] for key in old.keys() & new.keys() if not isclose(old[key], new[key])})


def conflict(stored: Run, run: Run) -> InputError | None:
    """Why `run` cannot be taken as stored already, although it is the same run."""
    names = {key: name for name, key in STORED_AS.items()}
    if options := [f"`{names.get(key, key)}=...`" for key in _other_options(stored, run)]:
        what, differing = "options", options
    elif not outdated(stored, run) and (figures := _other_figures(stored, run)):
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
    """A run that is read again keeps its place in the history, and its commit."""
    ci_tags = {name: stored.tags[name] for name in CI_TAGS if name in stored.tags}
    tags = run.tags | ci_tags | run.options.get("tag", {})
    return evolve(run, time=stored.time if "time" in run.assumed else run.time, tags=tags)


def outdated(stored: Run, run: Run) -> Notice | None:
    if stored.format != run.format or stored.reader_version == run.reader_version:
        return None
    return Notice(
        "reader-changed",
        f"run {stored.id} was read by another version of reader {stored.format}, and its rows "
        "may be out of date; add `replace=True` to read the file again",
    )
