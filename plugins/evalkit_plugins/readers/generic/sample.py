"""Some rows, asked which of their fields could play which role, by name and by type."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from evalkit import Notice
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.convert import COUNTS, POSITIONS
from evalkit_plugins.mapping.paths import Frame, plain
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import leaf, words

_ANSWERS = frozenset({"yes", "no", "y", "n", "t", "f"})
_TYPED_VALUES = 200


class Doubt(Exception):
    """The mapping cannot be inferred. Each of `options` might settle it."""

    def __init__(self, sample: "Sample", cause: str, *options: dict[str, str]) -> None:
        super().__init__(cause)
        self.rows, self.cause, self.options = sample.frame, cause, options


class Sample:
    def __init__(self, rows: Frame | Sequence[dict[str, Any]], taken: Collection[str] = ()) -> None:
        self.frame = rows if isinstance(rows, Frame) else Frame(rows)
        self.columns = self.frame.leaves()
        self.paths = sorted(self.columns.keys() - taken)
        """The paths that may still be chosen."""
        self.notices: list[Notice] = []
        self._filled: dict[str, list[Any]] = {}

    def warn(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, message))

    def values(self, path: str) -> list[Any]:
        """A column without its blanks."""
        if path not in self._filled:
            self._filled[path] = [v for v in self.columns.get(path, ()) if not values.is_blank(v)]
        return self._filled[path]

    def words(self, path: str) -> set[str]:
        return set(map(values.word, self.values(path)))

    def is_mostly(self, test: Any, path: str) -> bool:
        """A stray value is an error in its row; it does not change the column's type."""
        found = self.values(path)
        found = found[:: len(found) // _TYPED_VALUES + 1]
        return 2 * sum(map(bool, map(test, found))) >= len(found)

    def is_flag(self, path: str) -> bool:
        return bool(self.values(path)) and self.words(path) <= values.VERDICT_WORDS.keys()

    def find(self, field: str, usual: Sequence[str] | None = None) -> list[str]:
        """The paths that `field` may have, best first, each in one spelling."""
        usual = names.USUAL[field] if usual is None else usual
        ranked = sorted(filter(None, (_rank(field, usual, path) for path in self.paths)))
        spellings = {plain(path): path for *_, path in reversed(ranked) if self._fits(field, path)}
        return [path for *_, path in ranked if spellings.get(plain(path)) == path]

    def filled(self, field: str, usual: Sequence[str] | None = None) -> list[str]:
        return [path for path in self.find(field, usual) if self.values(path)]

    def shallowest(self, field: str, paths: list[str]) -> list[str]:
        depths = [(_rank(field, names.USUAL[field], path) or (0,))[0] for path in paths]
        return [path for path, depth in zip(paths, depths, strict=True) if depth == depths[0]]

    def best(self, field: str, paths: list[str]) -> list[str]:
        """The shallowest paths, unless they are rivals, as `a.score` and `b.score` are."""
        paths = self.shallowest(field, sorted(paths, key=lambda path: not self.values(path)))
        rivals = [path for path in paths if leaf(path) == leaf(paths[0]) and self.values(path)]
        return [] if len(rivals) > 1 else paths

    def has(self, *fields: str) -> bool:
        return any(map(self.find, fields))

    @cached_property
    def grades(self) -> list[str]:
        """The numbers and flags that are named like grades, or lie among grades."""
        holders = self.find("metrics")
        named = [p for p in self.paths if p.rpartition(".")[0] in holders or self._is_grade(p)]
        return [p for p in named if self.values(p) and self.is_mostly(values.is_grade, p)]

    @cached_property
    def flags(self) -> list[str]:
        """The grades that are true or false. Of 0 and 1, only the name can tell."""
        return [
            path
            for path in filter(self.is_flag, self.grades)
            if names.FLAG.search(words(path)) or not self.words(path) <= values.BITS
        ]

    def _is_count(self, path: str) -> bool:
        """Whether it is out of some total, as `tests_passed` is beside `tests_total`."""
        *things, last = words(path).split() or [""]
        if last not in ("passed", "correct") or not all(map(str.isdecimal, self.words(path))):
            return False
        totals = {" ".join([*things, "total"]), " ".join(["total", *things])}
        return not totals.isdisjoint(map(words, self.columns))

    def _is_grade(self, path: str) -> bool:
        name = words(path)
        if names.NOT_A_GRADE.search(name) or _rank("error", names.USUAL["error"], path):
            return False
        if self._is_count(path):
            return False
        if name.endswith(" result"):  # which may be an answer
            return self.is_flag(path) and not self.words(path) <= values.BITS | _ANSWERS
        return bool(names.GRADE.search(name.rpartition(".")[2]) or names.GRADER.search(name))

    @cached_property
    def case_names(self) -> list[str]:
        """Fields that are not plainly the case's id, but may stand in for it."""
        ids = [p for p in self.paths if p[:1] != "_" and names.OTHER_ID.match(words(p))]
        named = self.filled("case", names.CASE_NAMES + POSITIONS)
        return [p for p in ids if self.values(p) and leaf(p) not in names.USUAL["case"]] + named

    def is_graded(self) -> bool:
        is_a_metric = self.has("metric_name") and bool(self.filled("trial", ("value",)))
        return is_a_metric or bool(self.grades) or self.has("passed", "score", "metrics")

    def names_cases(self) -> bool:
        return self.has("case", "input", "prompt", "vars") or bool(self.case_names)

    def _fits(self, field: str, path: str) -> bool:
        """Whether the values under a usual name are of the type that the field has."""
        if field in ("input", "prompt", "output", "expected"):
            return True
        name, found = leaf(path), self.values(path)
        if field in ("metrics", "metadata", "vars"):
            is_object = all(type(v) is dict or values.members(v) or v in ("{}", []) for v in found)
            return is_object and (name != "score" or bool(found))
        if field == "error":
            return not (found and self.is_mostly(_is_distance, path))
        if field == "latency_s" and name in names.DURATIONS:
            return bool(found) and all(values.TIME_UNIT.search(str(v)) for v in found)
        if field.startswith("latency"):
            return self.is_mostly(
                lambda v: values.is_number(values.TIME_UNIT.sub("", str(v))), path
            )
        if field in (*COUNTS, "trial") or (field, name) == ("score", "grade"):
            return all(map(values.is_number, found))
        if found and self.is_mostly(
            lambda v: isinstance(v, dict | list) or values.members(v), path
        ):
            return False
        if field == "passed" and name in names.LOOSE_VERDICTS:  # `result: yes` may be the answer
            unsure = values.BITS | (_ANSWERS if name == "result" else set())
            return not self.words(path) <= unsure and self.is_mostly(values.is_verdict, path)
        if field in ("passed", "cached"):  # `correct` may be the right answer, or a count
            return self.is_mostly(values.is_verdict, path) and not self._is_count(path)
        if field == "system" and name == "system":  # it may be the system prompt
            return all(len(text.split()) <= 4 and text[-1] != "." for text in self.words(path))
        return True


def _rank(field: str, usual: Sequence[str], path: str) -> tuple[int, int, str] | None:
    """How deep and how unusual a path is for a field. A system's own fields come first."""
    *parents, last = names.steps(path)
    depth = len(parents) - (10 if "*" in path else 0)
    if parents and not names.may_nest(field, parents):
        return None
    if parents and (joined := parents[-1] + last) in usual:
        return depth - 1, usual.index(joined), path
    if last in usual and not (parents and last in names.TOO_BARE_TO_NEST):
        return depth, usual.index(last), path
    return None


def _is_distance(value: Any) -> bool:
    """Whether an `error` measures how far off an answer was: it is no flag or HTTP status."""
    found = values.number(value, "point") if values.is_number(value) else None
    return found is not None and found not in (0, 1) and found not in range(400, 600)
