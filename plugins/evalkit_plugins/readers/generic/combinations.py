"""Which fields are unique in some rows, and which determine others."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from evalkit_plugins.mapping.fields import ROW_NUMBER
from evalkit_plugins.mapping.paths import Frame


class Combinations:
    """Counts the distinct combinations of fields' values. Only hashes of the values are kept."""

    def __init__(self, frames: Iterable[Frame], paths: Iterable[str]) -> None:
        self.hashes, self.rows = {path: array("q") for path in paths}, 0
        for frame in frames:
            self.rows += len(frame.rows)
            for path, hashes in self.hashes.items():
                hashes.extend(map(hash, frame.column(path).labels))
        self.hashes[ROW_NUMBER] = array("q", range(self.rows))

    def count(self, *paths: str) -> int:
        return len(set(self._keys(paths)))

    def is_unique(self, *paths: str) -> bool:
        return self.count(*paths) == self.rows

    def determines(self, causes: Sequence[str], *effects: str) -> bool:
        """Whether rows that agree on `causes` also agree on `effects`, missing values aside."""
        for effect in effects:
            seen: dict[int, int] = {}
            for key, value in zip(self._keys(causes), self.hashes[effect], strict=True):
                if value != hash(None) and seen.setdefault(key, value) != value:
                    return False
        return True

    def _keys(self, paths: Sequence[str]) -> Iterator[int]:
        return map(hash, zip(bytes(self.rows), *map(self.hashes.__getitem__, paths), strict=True))
