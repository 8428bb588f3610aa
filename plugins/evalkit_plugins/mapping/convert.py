"""From rows to results by a mapping, a column at a time."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import compress
from sys import float_info
from typing import Any

from evalkit import Case, Check, RowError, System
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import COMPARISON, FieldMap, Frame, map_option, plain, star_match
from evalkit_plugins.mapping.table import METRICS, SYSTEM

COUNTS = ("cost", "input_tokens", "output_tokens", "total_tokens")
NOT_PATHS = ("requires", "rows", "exclude", "sentinel", "lower_is_better")
"""The entries of a mapping that name no value of a result."""
POSITIONS = (
    "index", "idx", "questionindex", "questionidx", "sampleidx", "questionnumber", "#", "@row",
)  # fmt: skip
"""The names of ids that only count the cases."""

_NULL = type(None)
_Columns = dict[str, Sequence[Any]]


def exact_paths(mapping: FieldMap, but: Collection[str] = ()) -> list[str]:
    """The paths without a star that the mapping gives a role."""
    fields = mapping.keys() - {*NOT_PATHS, *but}
    return [path for field in fields for path in mapping[field] if "*" not in path]


def wide_pattern(mapping: FieldMap) -> str | None:
    """The path whose star stands for each system, if the table is wide."""
    paths = (path for field in ("system", "passed", "score") for path in mapping.get(field, ()))
    return next((Frame([]).operands(path)[0] for path in paths if "*" in path), None)


class Conversion:
    def __init__(self, frame: Frame, mapping: FieldMap, decimals: values.Decimals) -> None:
        self._frame, self._mapping, self._decimals = frame, mapping, decimals
        self._size = len(frame.rows)

    def columns(self) -> _Columns:
        """A list for each field of `Result`."""
        number = partial(values.number, decimals=self._decimals)
        output = self._value("output")
        return {
            **self._grades(),  # early, since it looks at which fields have been used
            **{name: self._parsed(name, number, ready=(int, float)) for name in COUNTS},
            "trial": self._parsed("trial", lambda v: _whole(number(v)), ready=(int,)),
            "output": output,
            "latency_ms": self._latencies(),
            "case": self._cases(),
            "system": self._systems(),
            "prompt": self._column("prompt"),
            "cached": list(map(bool, self._parsed("cached", values.verdict, ready=(bool,)))),
            "id": self._parsed("row_id", values.label),
            "metadata": self._other_fields(),
        }

    def _paths(self, field: str) -> tuple[str, ...]:
        return self._mapping.get(field, ())

    def _column(self, field: str) -> list[Any]:
        return self._frame.column(*self._paths(field))

    def _parsed(
        self, field: str, parse: Callable[[Any], Any], ready: Collection[type] = (), path: str = ""
    ) -> list[Any]:
        """A field's values, of which those of the `ready` types need no parsing."""
        paths = (path,) if path else self._paths(field)
        if not paths:
            return [None] * self._size
        try:
            ready = () if self._decimals == "comma" else ready
            return _parse_all(self._frame.column(*paths), parse, ready)
        except values.BadValue as fault:
            hint = f"Correct it, or name another field with {map_option(**{field: 'PATH'})}."
            if field == "passed":
                hint += f"\nOr say which value passes: {map_option(passed=f'{paths[0]}==VALUE')}."
            raise RowError(f"`{paths[0]}` {fault}", field=paths[0].split("."), hint=hint) from None

    def _named(self, field: str) -> Iterator[tuple[str, list[Any], bool]]:
        """Each column of a field that has several, its name, and whether a star found it."""
        frame = self._frame
        grades = ("passed", "checks", "score", "metrics")  # one column may be several of these
        taken = exact_paths(self._mapping, but=grades if field in grades else ())
        left_out = (*self._paths("exclude"), *taken)
        for path in self._paths(field):
            left, *test = frame.operands(path)
            matches = frame.matches(left)
            if not any(match.stars for match in matches):
                yield path.replace("*", "").strip(" ._") or "score", frame.column(path), False
            for match in matches:
                if match.stars and all(star_match(p, match.path) is None for p in left_out):
                    yield match.stars, frame.column(match.path + "".join(test)), True

    def _grades(self) -> _Columns:
        parse_score = partial(values.score, decimals=self._decimals)
        scores = self._parsed("score", parse_score, ready=(int, float))
        checks, metrics, errors = self._checks(), self._metrics(), self._errors()
        passed = self._parsed("passed", values.verdict, ready=(bool,))
        is_stated = bool(self._paths("passed")) or not any(checks)
        if not is_stated:
            passed = [all(check.passed for check in own) if own else None for own in checks]
        for sentinel in map(float, self._paths("sentinel")):
            for row in _drop_sentinel(sentinel, scores, metrics):
                errors[row] = errors[row] or f"the grade is {sentinel:g}"
        for name, column, _ in self._named("grader_error"):
            for row, text in enumerate(map(values.error_text, column)):
                if text and passed[row] is None and scores[row] is None and not metrics[row]:
                    errors[row] = errors[row] or text
                elif text:
                    checks[row] += (Check(name, reason=text),)

        telling = set(self._frame.used)
        reasons = list(self._column("reason"))
        for row, (verdict, error) in enumerate(zip(passed, errors, strict=True)):
            if not error:
                if verdict is None and scores[row] is None and not metrics[row]:
                    _require_a_result(self._frame.rows[row], telling)
            elif (verdict and is_stated) or (
                verdict is False and error.startswith("AssertionError")
            ):
                reasons[row], errors[row] = reasons[row] or error, None  # graded after all
            else:
                metrics[row], checks[row] = None, ()
        if self._paths("score") and None in scores:  # or else the verdict would stand in for it
            scores = [math.nan if score is None else score for score in scores]
        grades = {"passed": passed, "score": scores, "metrics": metrics, "checks": checks}
        return {**grades, "error": errors, "reason": reasons}

    def _errors(self) -> list[str | None]:
        """The first error that each row tells of. An empty one does not hide the next."""
        errors: list[str | None] = [None] * self._size
        for path in self._paths("error"):
            texts = self._parsed("error", values.error_text, path=path)
            for row, text in compress(enumerate(texts), texts):
                if not errors[row]:
                    errors[row] = path if text.lower() in ("true", "1") else text
        for field in filter(self._paths, ("status", "passed", "score", "completed")):
            if field == "completed" or str in set(map(type, self._column(field))):
                for row, word in enumerate(self._parsed(field, values.word)):
                    if word in values.ERROR_WORDS:
                        errors[row] = errors[row] or word
                    elif field == "completed" and values.VERDICT_WORDS.get(word) is False:
                        errors[row] = errors[row] or "the call did not complete"
        return errors

    def _checks(self) -> list[tuple[Check, ...]]:
        """A flag that a star finds, and that is named for a failure, passes when it is false."""
        checks: list[tuple[Check, ...]] = [()] * self._size
        is_plain = not any(map(COMPARISON.fullmatch, self._paths("checks")))
        for name, column, is_starred in self._named("checks"):
            made = {verdict: (Check(name, verdict),) for verdict in (True, False)}
            is_inverted = is_starred and is_plain and is_failure_name(name)
            for row, word in enumerate(map(values.word, column)):
                verdict = values.VERDICT_WORDS.get(word)
                if verdict is not None and not (is_starred and word in values.BITS):
                    checks[row] += made[verdict != (is_inverted and word in values.FLAG_WORDS)]
                elif not is_starred and word not in values.VERDICT_WORDS:
                    raise RowError(f"`{name}` is not a verdict such as true, false, pass or fail")
        return checks

    def _metrics(self) -> list[dict[str, float] | None]:
        """A number is one metric, and an object or an array of named scores is several."""
        columns = list(self._named("metrics"))
        if self._paths("metric_name"):
            columns.append((METRICS, self._frame.column(METRICS), False))
            self._frame.column(*self._paths("metric_name"), *self._paths("metric_value"))
        if not columns:
            return [None] * self._size
        metrics: list[Any] = [{} for _ in range(self._size)]
        for name, column, is_starred in columns:
            try:
                parse = partial(
                    values.metrics, name=name, decimals=self._decimals, is_strict=not is_starred
                )
                for named, found in zip(metrics, _parse_all(column, parse), strict=True):
                    named.update(found or ())
            except values.BadValue as fault:
                raise RowError(f"`{name}` {fault}", field=name.split(".")) from None
        return metrics

    def _latencies(self) -> Sequence[float | None]:
        parse = partial(values.milliseconds, decimals=self._decimals)
        if self._paths("latency_ms"):
            return self._parsed("latency_ms", partial(parse, scale=1), ready=(int, float))
        return self._parsed("latency_s", partial(parse, scale=1000))

    def _joined(self, field: str) -> list[Any]:
        """One label of a field's parts."""
        parts = [self._parsed(field, values.label, path=path) for path in self._paths(field)]
        if len(parts) < 2:
            return parts[0] if parts else [None] * self._size
        return [
            "/".join((part or "").replace("/", "//") for part in row) if any(row) else None
            for row in zip(*parts, strict=True)
        ]

    def _object(self, field: str) -> list[Any]:
        """A field's one value, or an object of its parts."""
        paths = self._paths(field)
        if len(paths) < 2 and "*" not in "".join(paths):
            if field == "input":
                return self._frame.column(*paths)
            return self._parsed(field, values.as_object, ready=(dict,))
        parts = {name: column for name, column, _ in self._named(field)}
        return [
            {name: c[row] for name, c in parts.items() if c[row] not in (None, "")} or None
            for row in range(self._size)
        ]

    def _value(self, field: str) -> list[Any]:
        """A field's value. Columns that a star finds make an object, unless just one is filled."""
        if not any(
            match.stars for path in self._paths(field) for match in self._frame.matches(path)
        ):
            return self._column(field)
        return [
            next(iter(parts.values())) if parts and len(parts) == 1 else parts
            for parts in self._object(field)
        ]

    def _cases(self) -> list[Case]:
        id_paths = self._paths("case")
        is_position = any(plain(path) in POSITIONS for path in id_paths)
        content = id_paths or self._paths("input") or self._paths("vars")
        described = zip(
            self._joined("case"),
            self._object("input") if content else self._column("prompt"),
            self._object("vars"),
            self._joined("task"),
            self._parsed("description", values.label),
            self._value("expected"),
            self._object("metadata"),
            strict=True,
        )
        cases: list[Case] = []
        previous = None
        for facts in described:
            # Python takes 1 and true for equal, so only an id or a text shows a case again.
            if facts == previous and (id_paths or type(facts[1]) is str):
                cases.append(cases[-1])
                continue
            case_id, given, variables, *rest = previous = facts
            if not id_paths and variables is None and type(given) is dict:
                given, variables = None, given
            if case_id is None and (id_paths or (given is None and not variables)):
                raise _missing("case", content or self._paths("prompt"))
            cases.append(Case(case_id, given, variables, *rest))
            cases[-1].id_is_position = is_position
        return cases

    def _systems(self) -> Sequence[System]:
        names = [path for path in self._paths("system") if "*" not in path]
        names += [SYSTEM] if wide_pattern(self._mapping) else []
        parts = [self._parsed("system", values.label, path=p) for p in names]
        parts += [self._parsed("variant", values.label, path=p) for p in self._paths("variant")]
        keys = list(zip(*parts, strict=True)) if parts else [()] * self._size
        systems = {}
        for key in set(keys):
            name, variant = (
                "/".join(filter(None, p)) for p in (key[: len(names)], key[len(names) :])
            )
            if names and not name:
                raise _missing("system", names)
            systems[key] = System(name or None, variant=variant or None)
        return list(map(systems.__getitem__, keys))

    def _other_fields(self) -> Sequence[dict[str, Any] | None]:
        """Objects are left out: they may be a provider's settings."""
        frame = self._frame
        others = {n: n.strip() for n in frame.names if n not in frame.used and "." not in n}
        if not others:
            return [None] * self._size
        return [
            {others[n]: v for n, v in row.items() if n in others and _is_plain(v)}
            for row in frame.rows
        ]


def _parse_all(
    column: list[Any], parse: Callable[[Any], Any], ready: Collection[type] = ()
) -> list[Any]:
    types = set(map(type, column)) - {_NULL}
    filled = filter(None, column)
    if types.issubset(ready) and (
        int not in types or max(map(abs, filled), default=0) < float_info.max
    ):
        return list(column)
    if float in ready and types == {str} and all(map(values.PLAIN_NUMBER.fullmatch, filled)):
        return [float(cell) if cell else None for cell in column]
    if types in ({str}, {int}, {bool}):  # few values recur all the time
        parsed = {value: parse(value) for value in set(column) if value is not None}
        return list(map(parsed.get, column))
    return [None if value is None else parse(value) for value in column]


def _drop_sentinel(
    sentinel: float, scores: list[Any], metrics: list[dict[str, float] | None]
) -> Iterator[int]:
    """Remove the grades that stand for a grader's failure, and yield the rows left ungraded."""
    for row, named in enumerate(metrics) if sentinel in scores or any(metrics) else ():
        if named and sentinel in named.values():
            metrics[row] = {name: value for name, value in named.items() if value != sentinel}
        if scores[row] == sentinel or (named and not metrics[row] and scores[row] is None):
            scores[row] = None
            yield row


def _require_a_result(row: dict[str, Any], telling: Collection[str]) -> None:
    """An ungraded result still has a field, be it null, for a grade, an output or an error."""
    if not any(path in row or path.partition(".")[0] in row for path in telling):
        raise RowError("the row is not a result: it has no verdict, score, output or error")


def _missing(field: str, paths: Sequence[str]) -> RowError:
    return RowError(f"the row has no `{paths[0]}`, which names the {field} in the other rows")


def _whole(number: float | None) -> int | None:
    return int(number) if number is not None and number.is_integer() else None


def _is_plain(value: Any) -> bool:
    """A table's cell holds an object as text."""
    if type(value) is str:
        return not value.startswith(("{", "[{"))
    return isinstance(value, int | float)
