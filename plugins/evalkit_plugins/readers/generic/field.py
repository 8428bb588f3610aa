"""One field of some rows, and what its name and its values say about it."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, Self

from evalkit import mask
from evalkit_plugins.grade_names import counts_passes, is_failure_name, measures_faults
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import plain
from evalkit_plugins.mapping.times import any_time_of, serial_day
from evalkit_plugins.readers.generic import names

_TYPED_VALUES = 200
_MOST_CATEGORIES = 8
_KEY = re.compile(r"(\w+)['\"]: ?(?:\d|[Tt]rue|[Ff]alse)")
_PIN = re.compile(r"\d{4,}(\.0)?")
_PROSE = re.compile(r"^(\S+\s+){4}|\.$")


class Field(str):
    """A field's path, with its value in each sampled row."""

    cells: list[Any]

    def __new__(cls, path: str, cells: list[Any]) -> Self:
        field = super().__new__(cls, path)
        field.cells = cells
        return field

    @cached_property
    def steps(self) -> list[str]:
        """The path's parts as plain names. In a wide table, they start at the starred part."""
        own = re.sub(r"^.*\.(?=[^.]*\*)", "", self).replace("*", "").strip("._ ")
        return list(map(plain, (own if "*" in self else self).split(".")))

    @property
    def name(self) -> str:
        return self.steps[-1]

    @property
    def parent(self) -> str:
        return self.rpartition(".")[0]

    @cached_property
    def words(self) -> str:
        return names.words(self)

    @cached_property
    def values(self) -> list[Any]:
        return [cell for cell in self.cells if cell not in (None, "") and not values.is_blank(cell)]

    @cached_property
    def distinct(self) -> set[str]:
        """The distinct values, as stripped and lower-case text."""
        return set(map(values.word, self.values))

    @property
    def is_flag(self) -> bool:
        return bool(self.distinct) and self.distinct <= values.VERDICT_WORDS.keys()

    def is_verdict_flag(self) -> bool:
        """Whether it is a pass/fail flag. A field of 0s and 1s must also be named like one."""
        return self.is_flag and (self.is_named(names.FLAG) or not self.distinct <= values.BITS)

    def is_inverted(self) -> bool:
        """Whether true is bad. A word such as `correct` means the same under any name."""
        return is_failure_name(self) and not self.distinct & names.GRADING_WORDS

    def as_test(self) -> str:
        return f"{self}==false" if self.is_inverted() else self

    def may_be_a_grade(self) -> bool:
        """True of any number or flag, unless its name says that it is something else."""
        if not (self.values and self.is_mostly(values.is_grade)) or self.startswith("@"):
            return False
        name = self.rpartition(".")[2]
        is_graded = measures_faults(name) or counts_passes(name) or self.is_verdict_flag()
        is_amount = self.is_named(names.AMOUNT) and not is_graded
        is_of_the_case = self.is_named(names.OF_THE_CASE) and not self.is_named(names.WAS_MET)
        return not (is_amount or is_of_the_case or self.name in names.NO_GRADES or self.is_masked())

    def is_masked(self) -> bool:
        """Whether it looks like a secret, which metadata would mask but a metric would show."""
        as_fields = dict.fromkeys(self.split("."), max(self.distinct, key=len))
        return bool(mask(as_fields) != as_fields)

    def is_pin(self) -> bool:
        """Whether it is a numeric secret, as `db_pass` is if it holds 73916482."""
        return any(map(_PIN.fullmatch, self.distinct)) and self.is_masked()

    def is_held_by(self, objects: Collection[str]) -> bool:
        """Whether it is a member of one of `objects`, bare or as in `{"score": 1, ...}`."""
        is_wrapped = self.endswith(".score") and self.parent.rpartition(".")[0] in objects
        return is_wrapped or self.parent in objects

    def is_prose(self) -> bool:
        return any(type(value) is str and _PROSE.search(value) for value in self.values)

    def recurs(self) -> bool:
        return 1 < len(self.distinct) <= len(self.values) // 2

    def is_category(self) -> bool:
        is_text = self.is_mostly(
            lambda v: type(v) is str and v[:1].isalnum() and not values.is_number(v)
        )
        return 0 < len(self.distinct) <= _MOST_CATEGORIES and is_text and not self.is_prose()

    def is_label(self) -> bool:
        """Whether every row has a text or a whole number that could name it."""
        is_plain = set(map(type, self.cells)) <= {str, int}
        return is_plain and not self.is_fraction() and "time" not in self.words

    def is_fraction(self) -> bool:
        return self.is_numeric() and "." in "".join(self.distinct)

    def counts_up(self) -> bool:
        """Whether its values are 1, 2, 3 and so on, or start at 0, as those of trials do."""
        size = len(self.distinct)
        return any(self.distinct == {str(start + n) for n in range(size)} for start in (0, 1))

    def is_time(self) -> bool:
        """Whether it holds dates. Small numbers are more likely durations or offsets."""
        if self.is_mostly(serial_day):
            return self.is_named(names.DATE)
        return self.is_mostly(lambda v: (time := any_time_of(v)) and time.year > 2000)

    def is_numeric(self) -> bool:
        return bool(self.values) and self.is_mostly(lambda v: values.is_number(str(v)))

    def holds_grades_as_text(self) -> bool:
        """Whether it has text such as `{'score': 1}`, which is how pandas writes an object."""
        first = next(iter(self.values), None)
        keys = _KEY.findall(first) if type(first) is str and first.startswith("{") else []
        return bool(keys) and any(map(names.GRADE.search, (self.words, *keys)))

    def is_named(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.words))

    def is_mostly(self, test: Callable[[Any], object]) -> bool:
        """Whether at least half the values pass, so that a stray value cannot change the type."""
        some = self.values[:: len(self.values) // _TYPED_VALUES + 1]
        return 2 * sum(map(bool, map(test, some))) >= len(some)

    def rank(self, role: str, usual: Sequence[str]) -> tuple[int, int] | None:
        """A sort key for a role: depth, then place in `usual`. Starred fields come first."""
        *parents, last = self.steps
        depth = len(parents) - (10 if "*" in self else 0)
        if parents and not names.may_nest(role, parents):
            return None
        if parents and (joined := parents[-1] + last) in usual:
            return depth - 1, usual.index(joined)
        if last in usual and not (parents and last in names.TOO_BARE_TO_NEST):
            return depth, usual.index(last)
        return None
