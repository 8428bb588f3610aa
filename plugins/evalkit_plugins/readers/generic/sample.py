"""Sampled rows, and the tests by name and by type of which field can play which role."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from evalkit import Notice
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import COUNTS, NAMING_A_CASE, POSITIONS, paths_of
from evalkit_plugins.mapping.paths import FieldMap, Frame, Row, map_option, plain
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.field import Field

T = TypeVar("T")
Suggestions = Iterator[dict[str, str]]
"""Mappings to offer the user, likeliest first."""

_ANSWERS = frozenset({"yes", "no", "y", "n", "t", "f"})
_PLAIN_NAME = re.compile(r"[^\W\d][\w -]*")


def preferred(items: Iterable[T], *tests: Callable[[T], object]) -> list[T]:
    """The items that pass each test in turn. A test that none would pass is skipped."""
    kept = list(items)
    for test in tests:
        kept = list(filter(test, kept)) or kept
    return kept


def widespread(fields: Iterable[Field]) -> list[Field]:
    """Drop nested fields that at most half the rows fill: they are details of a response."""
    return [f for f in fields if not f.parent or 2 * len(f.values) > len(f.cells)]


class Doubt(Exception):
    """The mapping cannot be inferred. Each of `options` might settle it."""

    def __init__(self, sample: "Sample", cause: str, *options: dict[str, str]) -> None:
        super().__init__(cause)
        self.rows, self.cause = sample.frame, cause
        self.options = list({str(option): option for option in options}.values())


class Sample:
    def __init__(self, rows: Frame | Sequence[Row], taken: Collection[str] = ()) -> None:
        self.frame = rows if isinstance(rows, Frame) else Frame(rows)
        self.all = {path: Field(path, c.cells) for path, c in self.frame.leaves().items()}
        self.fields = sorted(field for field in self.all.values() if field not in taken)
        """The fields that are still free to take a role."""
        self.notices: list[Notice] = []

    def at(self, paths: Iterable[str]) -> list[Field]:
        return [self.all.get(path) or Field(path, self.frame.column(path).cells) for path in paths]

    def warn(self, code: str, cause: str, advice: str, **option: str) -> None:
        ending = f", add {map_option(**option)}" if option else ""
        self.notices.append(Notice(code, f"{cause}; {advice}{ending}"))

    def errors(self, mapping: FieldMap) -> list[str | None]:
        return self.frame.column(*mapping.get("error", ())).parsed(values.error_text)

    def unused(self, mapping: FieldMap) -> list[Field]:
        """The fields that a mapping does not read, in the file's order.

        Only the first verdict and score count as read, since a row may fill the fallbacks too.
        """
        read = paths_of(mapping | {role: mapping.get(role, ())[:1] for role in ("passed", "score")})
        sides = (side for path in read for side in self.frame.operands(path)[::2])
        used = {column.path for side in sides for column in self.frame.matches(side)}
        free = set(self.fields) - used
        return [f for f in self.all.values() if f in free and not f.is_held_by(used)]

    def find(self, role: str, usual: Sequence[str] = (), *, nearest: bool = False) -> list[Field]:
        """The fields that may have a role, best first. `nearest` keeps only the least nested."""
        ranks = {f: r for f in self.fields if (r := f.rank(role, usual or names.USUAL[role]))}
        ranked = [f for f in sorted(ranks, key=ranks.__getitem__) if self._fits(role, f)]
        if nearest:
            ranked.sort(key=lambda field: not field.values)
            ranked = [field for field in ranked if ranks[field][0] == ranks[ranked[0]][0]]
        spellings = {plain(field): field for field in reversed(ranked)}
        return [field for field in ranked if spellings[plain(field)] is field]

    def filled(self, role: str, usual: Sequence[str] = (), *, nearest: bool = False) -> list[Field]:
        return [field for field in self.find(role, usual, nearest=nearest) if field.values]

    def has(self, *roles: str) -> bool:
        return any(map(self.find, roles))

    @cached_property
    def grades(self) -> list[Field]:
        """The numbers and flags that are named like grades, or lie among grades."""
        holders = self.find("metrics")
        named = [f for f in self.fields if f.parent in holders or self.is_grade_name(f)]
        return [f for f in named if f.values and f.is_mostly(values.is_grade) and not f.is_pin()]

    @cached_property
    def case_names(self) -> list[Field]:
        """Fields that are not plainly the case's id, but may stand in for it."""
        ids = [f for f in self.fields if f[:1] != "_" and f.is_named(names.OTHER_ID) and f.values]
        named = self.filled("case", names.CASE_NAMES + POSITIONS)
        return [field for field in ids if field.name not in names.USUAL["case"]] + named

    @cached_property
    def listed_grades(self) -> FieldMap:
        """The checks and metrics in an array such as `assertions`, with an object for each."""
        for array, items in self._listed:
            verdicts = items.filled("passed", (*names.VERDICTS, "success"))[:1]
            flags = [field for field in verdicts if not field.distinct <= values.BITS]
            if flags and self.has("case", "input", "prompt"):
                scores = [] if array in self.find("metrics") else items.filled("score")[:1]
                found = {"checks": flags, "metrics": scores}
                return {role: tuple(f"{array}.*.{f}" for f in found[role]) for role in found}
        return {}

    def rubric_scores(self) -> Iterator[str]:
        """The paths of scores in arrays that rate many rows on the same named criteria.

        Items with a verdict are left out, since they only explain the row's own.
        """
        for array, items in self._listed:
            scores = items.filled("score")
            if scores and not items.has("passed") and array not in self.find("metrics"):
                criteria = Counter(map(str, items.at(["name"])[0].values))
                for name, rows in criteria.items():
                    if 4 * rows > len(array.values) and _PLAIN_NAME.fullmatch(name):
                        yield f"{array}.{name}.{scores[0]}"

    @cached_property
    def _listed(self) -> list[tuple[Field, "Sample"]]:
        """Each array such as `assertions`, with the objects in it."""
        found = []
        for array in [field for field in self.fields if field.name in names.CHECK_ARRAYS]:
            cells = (cell for cell in array.values if type(cell) is list)
            items = Sample([item for cell in cells for item in cell if type(item) is dict])
            if not items.has("system"):
                found.append((array, items))
        return found

    def is_graded(self) -> bool:
        is_a_metric = self.has("metric_name") and bool(self.filled("trial", ("value",)))
        has_grades = self.grades or self.has("passed", "score", "metrics") or self.listed_grades
        return is_a_metric or bool(has_grades)

    def has_outcomes(self) -> bool:
        return self.is_graded() or self.has("error")

    def names_cases(self) -> bool:
        return self.has(*NAMING_A_CASE) or bool(self.case_names)

    def is_one_result(self) -> bool:
        """Whether a lone object is a result; a summary of a run may have a name and a score too."""
        is_answered = self.names_cases() and self.has("passed", "output")
        is_test = any(field.name.startswith(("test", "case")) for field in self.case_names)
        return self.is_graded() and (is_answered or is_test or self.has(*NAMING_A_CASE))

    def _is_count(self, field: Field) -> bool:
        """Whether a field counts out of a total, as `tests_passed` does beside `tests_total`."""
        things, _, last = field.words.rpartition(" ")
        if last not in ("passed", "correct") or not all(map(str.isdecimal, field.distinct)):
            return False
        totals = f"{things} total".strip(), f"total {things}".strip()
        return any(other.words in totals for other in self.all.values())

    def is_grade_name(self, field: Field) -> bool:
        if field.name in names.BARE_VERDICTS and field.distinct <= {"true", "false"}:
            return not field.is_named(names.OF_THE_CASE)  # even `latency.pass` is a grade
        if field.is_named(names.NOT_A_GRADE) or field.rank("error", names.USUAL["error"]):
            return False
        if field.words.endswith(" result"):  # which may be an answer
            return field.is_flag and not field.distinct <= values.BITS | _ANSWERS
        is_named = names.GRADE.search(field.words.rpartition(".")[2])
        return bool(is_named or field.is_named(names.GRADER)) and not self._is_count(field)

    def _fits(self, role: str, field: Field) -> bool:
        """Whether the values under a usual name are of the type that the role has."""
        name, found = field.name, field.values
        match role:
            case "input" | "prompt" | "output" | "expected":
                return True
            case "metrics" | "metadata" | "vars":
                is_object = all(values.members(v) or v in ("{}", {}, []) for v in found)
                return is_object and (name != "score" or bool(found))
            case "error":
                return not (found and field.is_mostly(_is_distance))
            case "latency_s" if name in names.DURATIONS:
                return bool(found) and all(map(values.TIME_UNIT.search, field.distinct))
            case "latency_s" | "latency_ms":
                return field.is_mostly(lambda v: values.is_number(values.TIME_UNIT.sub("", str(v))))
            case "passed" if name in names.LOOSE_VERDICTS:  # `result: yes` may be the answer
                unsure = values.BITS | (_ANSWERS if name == "result" else set())
                return not field.distinct <= unsure and field.is_mostly(values.is_verdict)
            case "skipped":  # a number is a count of tests
                return not field.is_numeric()
            case "passed" | "cached" | "allow_failure":  # `correct` may be an answer, or a count
                return field.is_mostly(values.is_verdict) and not self._is_count(field)
            case _ if role in COUNTS:
                return field.is_mostly(values.is_number)
            case _ if role == "trial" or name == "grade":
                return all(map(values.is_number, found))
            case "score":
                return field.is_mostly(values.is_grade)
            case "system" if name == "system" and field.is_prose():
                return False  # it is the system prompt
        is_nested = field.is_mostly(lambda v: type(values.from_cell(v)) in (dict, list))
        return not (found and is_nested)


def _is_distance(value: Any) -> bool:
    """Whether an `error` measures how far off an answer was: it is no flag or HTTP status."""
    found = values.number(value, "point") if values.is_number(value) else None
    return found is not None and found not in (0, 1) and found not in range(400, 600)
