"""Whether a run is one that is stored already, and how the two differ."""

from collections.abc import Sequence

from attrs import evolve

from evalkit._errors import InputError, Location
from evalkit._options import STORED_AS
from evalkit._records import Notice
from evalkit._runs import CI_TAGS, Run


def is_same_run(stored: Run, run: Run) -> bool:
    """It has the same id; or it is the same file, suite and tags, read in another way."""
    if stored.id == run.id:
        return True
    is_same_input = stored.occasion == run.occasion and _has_same_bytes(stored, run)
    is_read_again = stored.reader_version != run.reader_version or differing_options(stored, run)
    return is_same_input and bool(is_read_again)


def is_read_alike(stored: Run, run: Run) -> bool:
    """If not, the reader's version or an option may be why their numbers differ."""
    return not (outdated(stored, run) or differing_options(stored, run))


def _has_same_bytes(stored: Run, run: Run) -> bool:
    if stored.reader_version is not None and run.reader_version is not None:
        return not set(stored.origins).isdisjoint(run.origins)
    # Format 1 gave no origin to a run that had companion files, or that shared its file.
    old = stored if stored.reader_version is None else run
    facts = [(r.producer_id, r.results, [s.name for s in r.systems]) for r in (stored, run)]
    hashes = [{source.hash for source in r.sources} for r in (stored, run)]
    return hashes[0] == hashes[1] and (bool(old.origins) or facts[0] == facts[1])


def differing_options(stored: Run, run: Run) -> list[str]:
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


def conflict(stored: Run, run: Run, differing: Sequence[str]) -> InputError:
    names = {key: name for name, key in STORED_AS.items()}
    options = ", ".join(f"`{names.get(key, key)}=...`" for key in differing)
    return InputError(
        f"run {stored.id} is stored already, with other options ({options})",
        location=Location(run.sources[0].name),
        hint=f"Add `replace=True` to remove that run from suite {stored.suite!r}, "
        "and store the file with these options instead.",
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
