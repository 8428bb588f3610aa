"""Whether two runs hold the very same results."""

from collections.abc import Collection, Sequence

from evalkit import Run


def is_among(run: Run, ids: Collection[str], others: Sequence[Run]) -> bool:
    """Whether `run` has one of these ids, or was read from the same bytes as one of `others`.

    The id is not enough: a file gets another id when it is stored with a commit or a suite.
    """
    return run.id in ids or any(map(run.has_same_bytes, others))


def stored_copy(run: Run, stored: Sequence[Run]) -> Run | None:
    """The stored run with `run`'s id, or else one read from the same bytes, if there is any.

    Of several, one of the same suite is preferred, and then the first in `stored`.
    """
    copies = [other for other in stored if other.id == run.id or run.has_same_bytes(other)]
    return max(copies, key=lambda c: (c.id == run.id, c.suite == run.suite), default=None)
