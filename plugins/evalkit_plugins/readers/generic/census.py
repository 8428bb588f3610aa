"""How the values of some fields go together, over any number of rows."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from evalkit_plugins.readers.generic import values
from evalkit_plugins.readers.generic.frame import Frame

_ABSENT = hash(None)


class Census:
    """It keeps a hash of each value, so that its size does not follow that of the texts."""

    def __init__(self, frames: Iterable[Frame], paths: Iterable[str]) -> None:
        self._columns = {path: array("q") for path in paths}
        self.size = 0
        for frame in frames:
            self.size += len(frame.rows)
            for path, hashes in self._columns.items():
                column = frame.first_of(frame.spellings_of(path))
                hashes.extend(map(hash, map(values.label, column)))

    def count(self, paths: Sequence[str]) -> int:
        """How many different combinations of values there are."""
        return len(set(self._keys(paths)))

    def is_unique(self, paths: Sequence[str]) -> bool:
        return self.count(paths) == self.size

    def determines(self, causes: Sequence[str], effects: Iterable[str]) -> bool:
        """Whether rows that agree on `causes` agree on those of `effects` that they have."""
        for effect in effects:
            seen: dict[int, int] = {}
            for key, value in zip(self._keys(causes), self._columns[effect], strict=True):
                if value != _ABSENT and seen.setdefault(key, value) != value:
                    return False
        return True

    def _keys(self, paths: Sequence[str]) -> Iterator[int]:
        return map(hash, zip(bytes(self.size), *(self._columns[p] for p in paths), strict=True))
