"""Some rows, seen as columns with dotted paths."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from evalkit import RowError, brief
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.names import USUAL, Match, leaf, matches, plain, spelling

_DEPTH = 3
_MOST_MEMBERS = 200
"""An object with more distinct members than this holds data, not fields."""
_MOST_CELLS = 20_000_000
_NOTHING: dict[str, Any] = {}
_LISTED_FIELDS = 40
_OTHER_ID = re.compile(r"([\W_](?i:id)|[a-z]I[dD])\s*$")
_NOT_OF_A_CASE = re.compile(
    "run|eval|experiment|job|batch|request|response|completion|generation|trace|span|call|session"
    "|message|result|row|trial|attempt|user|model|system|agent|provider|judge|config|^_"
)
_NOT_A_GRADE = re.compile("^(max|min)|confidence|difficulty|threshold|expected|pass(ing)?score")


class Frame:
    def __init__(self, rows: Sequence[dict[str, Any]], also: Iterable[str] = ()) -> None:
        """`also` has paths to follow even if they lead very deep, or into an array."""
        self.rows = rows
        self.columns: dict[str, list[Any]] = {}
        self.types: dict[str, set[type]] = {}
        self._filled: dict[str, list[Any]] = {}
        self._add(rows, "", _DEPTH)
        for path in also:
            if "." in path and not self.spellings_of(path):
                self._follow(path)
        self.paths = sorted(self.columns)
        """The paths that may still be chosen for a field."""

    def _add(self, objects: Sequence[dict[str, Any]], prefix: str, depth: int) -> None:
        first = objects[0] if objects else _NOTHING
        members = [*first, *sorted(set[str]().union(*objects).difference(first))]
        if prefix and len(members) > _MOST_MEMBERS:
            return
        if len(members) * len(objects) > _MOST_CELLS:
            raise RowError(f"the rows have {len(members):,} different fields, which is too many")
        for name in members:
            column = self.columns[prefix + name] = [item.get(name) for item in objects]
            types = self.types[prefix + name] = set(map(type, column))
            if depth and dict in types:
                inner = [value if type(value) is dict else _NOTHING for value in column]
                self._add(inner, f"{prefix}{name}.", depth - 1)

    def _follow(self, path: str) -> None:
        column: list[Any] = list(self.rows)
        for step in spelling(path):
            column = [_member(value, step) for value in column]
        if any(value is not None for value in column):
            self.columns[path], self.types[path] = column, set(map(type, column))

    def spellings_of(self, path: str) -> list[str]:
        """The paths that are `path`, give or take letter case, padding and punctuation."""
        wanted = spelling(path)
        found = [other for other in self.columns if spelling(other) == wanted]
        return sorted(found, key=lambda other: (other != path, other))

    def first_of(self, paths: Sequence[str]) -> list[Any]:
        """For each row, its value under the first of `paths` that it fills."""
        first, *others = [self.columns[path] for path in paths] or [[None] * len(self.rows)]
        for other in others:
            first = [b if a is None else a for a, b in zip(first, other, strict=True)]
        return first

    def values(self, path: str) -> list[Any]:
        """A column without its blanks."""
        if path not in self._filled:
            self._filled[path] = [v for v in self.columns.get(path, ()) if not values.is_blank(v)]
        return self._filled[path]

    def candidates(self, field: str, usual: tuple[str, ...] | None = None) -> list[str]:
        """The paths that `field` may have, by their names and values, best first."""
        return [match.path for match in self.ranked(field, usual)]

    def ranked(self, field: str, usual: tuple[str, ...] | None = None) -> list[Match]:
        found = matches(field, USUAL[field] if usual is None else usual, self.paths)
        return [match for match in found if self._fits(field, match.path)]

    def named_scores(self) -> list[str]:
        """Fields such as `judge_score`."""
        found = [path for path in self._ending("score") if not _NOT_A_GRADE.search(plain(path))]
        return [path for path in found if self.is_numeric(path)]

    def named_verdicts(self) -> list[str]:
        """Fields such as `answer_correct`."""
        found = self._ending("correct", "passed", "pass", "verdict", "match")
        found = [path for path in found if not plain(path).endswith(("incorrect", "mismatch"))]
        return [p for p in found if self.values(p) and all(map(values.is_verdict, self.values(p)))]

    def named_ids(self) -> list[str]:
        """Fields such as `puzzle_id`."""
        found = [path for path in self._ending("id") if _OTHER_ID.search(path)]
        return [path for path in found if not _NOT_OF_A_CASE.search(plain(path))]

    def _ending(self, *endings: str) -> list[str]:
        return [path for path in self.paths if "." not in path and plain(path).endswith(endings)]

    def is_numeric(self, path: str) -> bool:
        return bool(self.values(path)) and all(map(values.is_number, self.values(path)))

    def has(self, *fields: str) -> bool:
        return any(map(self.candidates, fields))

    def is_graded(self) -> bool:
        return self.has("passed", "score", "metrics") or bool(
            self.named_scores() or self.named_verdicts()
        )

    def names_cases(self) -> bool:
        return self.has("case", "input", "prompt", "vars") or bool(
            self.named_ids() or self.candidates("case", names.CASE_NAMES + names.POSITIONS)
        )

    def cannot_tell(self, cause: str, advice: str) -> RowError:
        leaves = [brief(path, 40) for path, types in self.types.items() if dict not in types]
        listed = ", ".join(leaves[:_LISTED_FIELDS]) + ", ..." * (len(leaves) > _LISTED_FIELDS)
        return RowError(cause, hint=f"The fields are: {listed or 'none'}.\n{advice}")

    def _fits(self, field: str, path: str) -> bool:
        """Whether the values under a usual name are of the kind that the field has."""
        if field in ("input", "prompt", "output", "expected"):
            return True
        name, found = leaf(path), self.values(path)
        if field in ("metrics", "metadata", "vars"):
            return all(map(values.is_object, found)) and (name != "score" or bool(found))
        if field == "error":
            return not any(map(values.is_distance, found))
        if field == "latency_s" and name in names.DURATIONS:
            return bool(found) and all(map(values.has_time_unit, found))
        if field in names.NUMBERS:
            return not found or any(values.is_number(v) or values.has_time_unit(v) for v in found)
        if field == "trial" or (field, name) == ("score", "grade"):
            return all(map(values.is_number, found))
        if found and all(isinstance(v, dict | list) or values.is_object(v) for v in found):
            return False
        if field == "cached":
            return all(map(values.is_verdict, found))
        if field == "passed" and name in names.LOOSE_VERDICTS:  # `result: yes` may be the answer
            words = set(map(values.word, found))
            unsure = values.BITS | (values.ANSWERS if name == "result" else set())
            return not words <= unsure and all(map(values.is_verdict, words))
        if field == "passed":  # `correct` may be the right answer, or a count
            return 2 * sum(map(values.is_verdict, found)) >= len(found)
        if field == "system" and name == "system":  # it may be the system prompt
            words = set(map(values.word, found))
            return all(len(text.split()) <= 4 and not text.endswith(".") for text in words)
        return True


def _member(value: Any, step: str) -> Any:
    if isinstance(value, list):
        return value[int(step)] if step.isdecimal() and int(step) < len(value) else None
    members = value.items() if isinstance(value, dict) else ()
    return next((member for name, member in members if plain(name) == step), None)
