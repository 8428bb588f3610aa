"""Short names for systems whose long ones differ only far from their start."""

from collections.abc import Sequence
from os.path import commonprefix

from evalkit import brief

_SEPARATORS = " /:-_.,=@"


def short_names(names: Sequence[str], width: int) -> list[str]:
    """Shorten each name, keeping its start and the part that differs from the most similar name."""
    return [_shorten(name, [other for other in names if other != name], width) for name in names]


def _shorten(name: str, others: Sequence[str], width: int) -> str:
    shared = max((len(commonprefix([name, other])) for other in others), default=0)
    head = width // 3
    if len(name) <= width or shared < width - head:
        return brief(name, width)
    # As much of the end as fits, from the start of a word if there is one.
    earliest = min(shared - head, len(name) - (width - head))
    words = (n for n in range(earliest, shared + 1) if name[n - 1] in _SEPARATORS)
    return brief(name, head) + brief(name[next(words, earliest) :], width - head)
