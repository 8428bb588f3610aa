"""Whether two runs hold the very same results."""

from collections.abc import Collection, Sequence

from evalkit import Run


def is_among(run: Run, ids: Collection[str], others: Sequence[Run]) -> bool:
    """Whether `run` has one of these ids, or was read from the same bytes as one of `others`.

    The id is not enough: a file gets another id when it is stored with a commit or a suite.
    """
    return run.id in ids or any(_has_same_bytes(run, other) for other in others)


def _has_same_bytes(run: Run, other: Run) -> bool:
    if run.reader_version is None or other.reader_version is None:
        # Format 1 made origins in another way, and only for a run that had its files to itself.
        hashes = [{source.hash for source in each.sources} for each in (run, other)]
        return bool(run.origins and other.origins) and hashes[0] == hashes[1]
    return not set(run.origins).isdisjoint(other.origins)


def stored_copy(run: Run, stored: Sequence[Run]) -> Run | None:
    """The stored run that `run` is, or that was made from its file. `stored` is newest first."""
    copies = [other for other in stored if is_among(run, [other.id], [other])]
    return max(copies, key=lambda c: (c.id == run.id, c.suite == run.suite), default=None)
