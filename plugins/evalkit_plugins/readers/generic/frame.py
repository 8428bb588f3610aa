"""Some rows, seen as columns with dotted paths."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalkit import RowError, as_text, brief
from evalkit_plugins.readers.generic import values
from evalkit_plugins.readers.generic.names import LOOSE_VERDICTS, USUAL, matches, plain, spelling

_DEPTH = 3
_MOST_MEMBERS = 200
"""An object with more distinct members than this holds data, not fields."""
_NOTHING: dict[str, Any] = {}
_LISTED_FIELDS = 30


class Frame:
    def __init__(self, rows: Sequence[dict[str, Any]]) -> None:
        self.rows = rows
        self.columns: dict[str, list[Any]] = {}
        self.types: dict[str, set[type]] = {}
        self._add(rows, "", _DEPTH)
        self.paths = list(self.columns)
        """The paths that may still be chosen for a field."""

    def _add(self, objects: Sequence[dict[str, Any]], prefix: str, depth: int) -> None:
        first = objects[0] if objects else _NOTHING
        members = [*first, *sorted(set[str]().union(*objects).difference(first))]
        for name in () if prefix and len(members) > _MOST_MEMBERS else members:
            column = self.columns[prefix + name] = [item.get(name) for item in objects]
            types = self.types[prefix + name] = set(map(type, column))
            if depth and dict in types:
                inner = [value if type(value) is dict else _NOTHING for value in column]
                self._add(inner, f"{prefix}{name}.", depth - 1)

    def spellings_of(self, path: str) -> list[str]:
        """The paths that are `path`, give or take letter case, padding and punctuation."""
        found = [other for other in self.columns if spelling(other) == spelling(path)]
        return sorted(found, key=lambda other: other != path)

    def values(self, path: str) -> list[Any]:
        return [value for value in self.columns.get(path, ()) if not values.is_blank(value)]

    def candidates(self, field: str, usual: tuple[str, ...] | None = None) -> list[str]:
        """The paths that `field` may have, by their names and values, best first."""
        return [path for _, _, path in self.ranked(field, usual)]

    def ranked(
        self, field: str, usual: tuple[str, ...] | None = None
    ) -> list[tuple[int, int, str]]:
        found = matches(field, USUAL[field] if usual is None else usual, self.paths)
        return [match for match in found if _fits(field, match[2], self.values(match[2]))]

    def determines(self, causes: Sequence[str], effect: str) -> bool:
        """Whether rows that agree on `causes` agree on `effect`."""
        seen: dict[object, str] = {}
        pairs = zip(self._keys(causes), map(as_text, self.columns[effect]), strict=True)
        return all(value is None or seen.setdefault(key, value) == value for key, value in pairs)

    def is_unique(self, paths: Sequence[str]) -> bool:
        return len(set(self._keys(paths))) == len(self.rows)

    def _keys(self, paths: Sequence[str]) -> Iterator[tuple[str | None, ...]]:
        return zip(*(map(as_text, self.columns[path]) for path in paths), strict=True)

    def cannot_tell(self, cause: str, advice: str) -> RowError:
        leaves = [brief(path, 40) for path, types in self.types.items() if dict not in types]
        listed = ", ".join(leaves[:_LISTED_FIELDS]) + ", ..." * (len(leaves) > _LISTED_FIELDS)
        return RowError(cause, hint=f"The fields are: {listed or 'none'}.\n{advice}")


def _fits(field: str, path: str, found: Sequence[Any]) -> bool:
    """Whether the values under a usual name are of the kind that the field has."""
    name = plain(path.rpartition(".")[2])
    if field in ("metrics", "metadata", "vars"):
        return all(map(values.is_object, found))
    if field in ("input", "prompt", "output", "expected"):
        return True
    if field == "error":  # a fraction there measures how far off the answer was
        return not any(type(value) is float and value for value in found)
    if found and all(isinstance(value, dict | list) for value in found):
        return False
    words = set(map(values.word, found))
    if field == "passed" and name in LOOSE_VERDICTS:
        is_numeric = words <= {"0", "1", "0.0", "1.0"}
        return not is_numeric and words <= values.VERDICT_WORDS.keys()
    if field == "system" and name == "system":  # it may be the system prompt
        return all(len(text.split()) <= 4 and not text.endswith(".") for text in words)
    if name == "grade" or field in ("trial", "total_tokens"):
        return all(map(values.is_number, found))
    return True
