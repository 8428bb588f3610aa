"""Converts rows to results by a mapping, a column at a time."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import chain, compress, count
from operator import not_
from typing import Any, TypeVar

from evalkit import Case, Check, RowError, System
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.mapping import fields, paths, values
from evalkit_plugins.mapping.paths import Column, FieldMap, Frame, map_option

T = TypeVar("T")

_SCALARS = {str, int, float, bool}


def shared(make: Callable[..., T], keys: Sequence[Any], *columns: list[Any]) -> list[T]:
    """Call `make` on each row's values. If rows with one key all agree, they share one object."""
    last_rows = dict(zip(keys, count()))
    twins = list(map(last_rows.__getitem__, keys))
    filled = (c for c in columns if c is not keys and c.count(None) < len(c))
    if any(list(map(column.__getitem__, twins)) != column for column in filled):
        return list(map(make, *columns))
    made = map(make, *(map(column.__getitem__, last_rows.values()) for column in columns))
    return list(map(dict(zip(last_rows, made, strict=True)).__getitem__, keys))


class Conversion:
    """Converts one batch. Unmapped fields share the frame's empty column, and cost nothing."""

    def __init__(self, frame: Frame, mapping: FieldMap, decimals: values.Decimals) -> None:
        self._frame, self._mapping, self._decimals = frame, mapping, decimals
        self._empty = frame.empty.cells
        self._outputs = self._value("output")

    def columns(self) -> dict[str, list[Any]]:
        """A list for each field of `Result` that the rows fill."""
        self._refuse_totals()
        made = {
            **self._grades(),
            **{field: self._numbers(field, values.number) for field in fields.COUNTS},
            "latency_ms": self._latencies(),
            "trial": self._column("trial").parsed(values.whole_number, ready=(int,)),
            "case": self._cases(),
            "system": self._systems(),
            "prompt": self._column("prompt").cells,
            "output": self._outputs,
            "id": self._column("row_id").labels,
            "metadata": self._other_fields(),
        }
        if self._paths("cached"):
            made["cached"] = list(map(bool, self._column("cached").parsed(values.verdict)))
        # An ungraded result still has a field, be it null, for a grade, an output or an error.
        of_results = self._names_read((*fields.GRADES, *fields.ERRORS, "metric_value", "output"))
        unpassed = compress(self._frame.rows, map(not_, made["passed"]))
        if any(map(of_results.isdisjoint, unpassed)):
            cause = "the row is not a result: it has no verdict, score, output or error"
            raise RowError(cause, hint=f"If a field says why, add {map_option(error='FIELD')}.")
        return {field: cells for field, cells in made.items() if cells is not self._empty}

    def _paths(self, field: str) -> tuple[str, ...]:
        return self._mapping.get(field, ())

    def _column(self, field: str) -> Column:
        return self._frame.column(*self._paths(field))

    def _numbers(self, field: str, parse: Callable[..., Any]) -> list[Any]:
        return self._column(field).numbers(parse, self._decimals)

    def _named(self, field: str) -> Iterator[tuple[str, Column, bool]]:
        """The name and column of each of a field's paths, and whether a star matched it."""
        but = fields.GRADES if field in fields.GRADES else ()  # a column may be several grades
        left_out = (*self._paths("exclude"), *fields.exact_paths(self._mapping, but))
        for path in self._paths(field):
            left, *test = self._frame.operands(path)
            starred = [match for match in self._frame.matches(left) if match.stars]
            if not starred:
                name = path.replace(".*.", ".").replace("*", "").strip(" ._")
                yield name or "score", self._frame.column(path), False
            for match in starred:
                if not paths.is_among(match.path, left_out):
                    column = self._frame.column(match.path + "".join(test)) if test else match
                    yield match.stars, column, True

    def _grades(self) -> dict[str, list[Any]]:
        scores = list(self._numbers("score", values.score))
        checks, metrics, errors = self._checks(), self._metrics(), self._errors()
        passed = list(self._column("passed").parsed(values.verdict, ready=(bool,)))
        if self._paths("checks") and not self._paths("passed"):
            passed = [all(check.passed for check in own) if own else None for own in checks]
        tests = fields.paths_of(self._mapping, fields.VERDICTS)
        flags = {paths.operands(test)[0] for test in tests}
        for sentinel in map(float, self._paths("sentinel")):
            for row in _drop_sentinel(sentinel, scores, metrics, flags):
                scores[row] = None
                errors.setdefault(row, f"the grade is {sentinel:g}")
        for name, column, _ in self._named("grader_error"):
            for row, text in _filled(column.parsed(values.error_text)):
                if passed[row] is None and scores[row] is None and not metrics[row]:
                    errors.setdefault(row, text)
                else:
                    checks[row] += (Check(name, reason=text),)

        reasons, error_texts = list(self._column("reason").cells), list(self._empty)
        for row, error in errors.items():
            is_pass = passed[row] and self._paths("passed") and not self._voids_a_pass(row, error)
            if is_pass or (passed[row] is False and error.startswith("AssertionError")):
                reasons[row] = reasons[row] or error  # it was graded after all
            else:
                error_texts[row], metrics[row], checks[row] = error, None, ()
        for name, column, _ in self._named("other_metrics"):
            for row, found in enumerate(column.numbers(values.other_metric, self._decimals)):
                if found is not None and found == found and error_texts[row] is None:
                    own = metrics[row] = metrics[row] or {}
                    own[name] = float(found)
        for row in self._skipped():
            passed[row], scores[row], metrics[row], checks[row] = None, None, None, ()
        if self._paths("score"):  # without NaN, the verdict would stand in for a missing score
            scores = [math.nan if score is None else score for score in scores]
        grades = {"passed": passed, "score": scores, "metrics": metrics, "checks": checks}
        return {**grades, "error": error_texts, "reason": reasons}

    def _voids_a_pass(self, row: int, error: str) -> bool:
        """Whether a pass is only a harness's default: the output is empty after an outage."""
        is_unanswered = self._outputs is not self._empty and values.is_blank(self._outputs[row])
        is_outage = error in values.ERROR_WORDS or bool(values.OUTAGE.search(error))
        return is_unanswered and is_outage and not re.search(r"\bexpected", error, re.I)

    def _errors(self) -> dict[int, str]:
        """Each row's first error, by row number."""
        errors: dict[int, str] = {}
        for path in self._paths("error"):
            for row, text in _filled(self._frame.column(path).parsed(values.error_text)):
                errors.setdefault(row, path if text.lower() in (*values.TRUES, "1") else text)
        for field in ("status", "passed", "score", "completed"):
            if field == "completed" or str in self._column(field).types:
                for row, word in _filled(self._column(field).parsed(values.word)):
                    if word in values.ERROR_WORDS:
                        errors.setdefault(row, word)
                    elif field == "completed" and values.VERDICT_WORDS.get(word) is False:
                        errors.setdefault(row, "the call did not complete")
        return errors

    def _skipped(self) -> Iterator[int]:
        """The numbers of skipped rows. Harnesses give these a pass or a zero without grading."""
        flags = self._column("skipped").parsed(values.is_skip)
        statuses = self._column("status").parsed(values.is_skip_word)
        return (row for row, _ in chain(_filled(flags), _filled(statuses)))

    def _checks(self) -> list[tuple[Check, ...]]:
        """Each row's checks. Under a star, `toxicity` is inverted, but not `toxicity.passed`."""
        checks: list[tuple[Check, ...]] = [()] * len(self._empty)
        for name, column, is_starred in self._named("checks"):
            says_pass = values.stated_verdict(column.path.rpartition(name)[2].strip("._/"))
            is_inverted = bool(column.stars) and is_failure_name(name) and not says_pass
            parse = partial(values.check, is_inverted=is_inverted) if is_starred else values.verdict
            made = {None: (), True: (Check(name, True),), False: (Check(name, False),)}
            checks = [own + made[v] for own, v in zip(checks, column.parsed(parse), strict=True)]
        return checks

    def _metrics(self) -> list[Any]:
        """Each row's metrics: one for a number, several for an object or array of scores."""
        columns = list(self._named("metrics"))
        if self._paths("metric_name"):
            columns.append((fields.METRICS, self._frame.column(fields.METRICS), False))
        metrics: list[Any] = [{} for _ in self._empty] if columns else list(self._empty)
        for name, column, is_starred in columns:
            parse = partial(values.metric, is_strict=not is_starred)
            for own, found in zip(metrics, column.numbers(parse, self._decimals), strict=True):
                if type(found) is dict:
                    own.update(found)
                elif found is not None and found == found:
                    own[name] = float(found)
        return metrics

    def _latencies(self) -> list[Any]:
        if self._paths("latency_ms") or not self._paths("latency_s"):
            return self._numbers("latency_ms", partial(values.duration, unit_ms=1))
        seconds = self._numbers("latency_s", partial(values.duration, unit_ms=1000))
        return [amount and amount * 1000 for amount in seconds]

    def _joined(self, field: str) -> list[Any]:
        """Each row's values for a field's paths, joined into one label."""
        parts = [self._frame.column(path).labels for path in self._paths(field)] or [self._empty]
        return parts[0] if len(parts) == 1 else list(map(_joined_label, *parts))

    def _object(self, field: str) -> list[Any]:
        """A field's one value, or an object of its parts."""
        if len(self._paths(field)) < 2 and "*" not in "".join(self._paths(field)):
            column, name = self._column(field), "".join(self._paths(field))
            is_one_var = field == "vars" and paths.plain(name) not in fields.VARS
            parse = partial(values.as_object, name=name if is_one_var else None)
            return column.cells if field == "input" else column.parsed(parse, (dict,))
        parts = {name: column.cells for name, column, _ in self._named(field)}
        return [
            {name: c[row] for name, c in parts.items() if c[row] not in (None, "")} or None
            for row in range(len(self._empty))
        ]

    def _value(self, field: str) -> list[Any]:
        """A field's value. Columns that a star finds make an object, unless just one is filled."""
        if not any(is_starred for _, _, is_starred in self._named(field)):
            return self._column(field).cells
        return [next(iter(o.values())) if o and len(o) == 1 else o for o in self._object(field)]

    def _cases(self) -> list[Case]:
        id_paths = self._paths("case")
        content = id_paths or self._paths("input") or self._paths("vars")
        is_position = any(paths.plain(path) in fields.POSITIONS for path in id_paths)

        def case(case_id: str | None, given: Any, variables: Any, *rest: Any) -> Case:
            if not id_paths and variables is None and type(given) is dict:
                given, variables = None, given
            if case_id is None and (id_paths or (given is None and not variables)):
                raise _missing("case", content or self._paths("prompt"))
            made = Case(case_id, given, variables, *rest)
            made.id_is_position = is_position
            return made

        ids = self._joined("case")
        inputs = self._object("input") if content else self._column("prompt").cells
        # Since `1 == True` in Python, only rows with an equal id or text may share a case.
        keys = ids if id_paths else [i if type(i) is str else n for n, i in enumerate(inputs)]
        descriptions = self._column("description").labels
        rest = self._joined("task"), descriptions, self._value("expected"), self._case_metadata()
        return shared(case, keys, ids, inputs, self._object("vars"), *rest)

    def _case_metadata(self) -> list[Any]:
        metadata = list(self._object("metadata"))
        for row, _ in _filled(self._column("allow_failure").parsed(values.verdict)):
            metadata[row] = {**(metadata[row] or {}), "allow_failure": True}
        return metadata

    def _systems(self) -> list[System]:
        names = [path for path in self._paths("system") if "*" not in path]
        names += [fields.SYSTEM] if fields.wide_pattern(self._mapping) else []

        @cache
        def system(*parts: str | None) -> System:
            name = "/".join(filter(None, parts[: len(names)]))
            if names and not name:
                raise _missing("system", names, instead=self._paths("variant"))
            return System(name or None, variant="/".join(filter(None, parts[len(names) :])) or None)

        parts = [self._frame.column(path).labels for path in (*names, *self._paths("variant"))]
        return list(map(system, *parts)) if parts else self._empty

    def _other_fields(self) -> list[Any]:
        """Unread scalars as metadata; not objects, even as text, which may be API settings."""
        unread = self._frame.names.keys() - self._names_read(fields.NOT_METADATA) - {fields.SYSTEM}
        others = {name: name.strip() for name in unread if "." not in name}
        if not others:
            return self._empty
        return [
            {
                others[name]: v
                for name, v in row.items()
                if name in others and type(v) in _SCALARS
                if type(v) is not str or not v.startswith(("{", "[{"))
            }
            for row in self._frame.rows
        ]

    def _refuse_totals(self) -> None:
        """Refuse a row of totals. A row with an output, or a judged lower-case `sum`, is kept."""
        rows = values.blank_rows(self._outputs)
        verdicts = self._frame.column(*fields.paths_of(self._mapping, fields.VERDICTS)[:1])
        labels = fields.paths_of(self._mapping, ("case", "input", "system"))
        labels = [path for path in labels if "*" not in path]  # a star would match a grade
        if not fields.paths_of(self._mapping, ("case", "input")):
            first_var = [column.path for _, column, _ in self._named("vars")][:1]
            labels += first_var or self._paths("prompt")
        for column in map(self._frame.column, self._mapping.get("totals", labels)):
            cells = map(column.cells.__getitem__, rows)
            texts = [cell if type(cell) is str else "" for cell in cells]
            totals = set(filter(values.TOTAL_LABEL.fullmatch, set(texts)))
            if not totals:
                continue
            for row, text in zip(rows, texts, strict=True):
                is_judged = values.stated_verdict(verdicts.cells[row]) is not None
                if text in totals and not (is_judged and text == text.lower()):
                    hint = "Remove it, or skip it with `skip_invalid=True`. "
                    hint += f"If it is a result, add {map_option(totals='')}."
                    raise RowError("the row looks like a total of the others", hint=hint)

    def _names_read(self, by_fields: Collection[str]) -> set[str]:
        """The top-level names that these fields' paths start with."""
        names, excluded = self._frame.names, self._paths("exclude")
        read = fields.paths_of(self._mapping, by_fields)
        sides = [side for path in read for side in self._frame.operands(path) if side[:1] != '"']
        steps = (step for side in sides for step in paths.first_steps(side, names))
        return {name for name, stars, _ in steps if not (stars and paths.is_among(name, excluded))}


def _filled(cells: list[Any]) -> Iterator[tuple[int, Any]]:
    return zip(compress(count(), cells), filter(None, cells), strict=True)


def _joined_label(*parts: str | None) -> str | None:
    return "/".join((part or "").replace("/", "//") for part in parts) if any(parts) else None


def _drop_sentinel(
    sentinel: float, scores: list[Any], metrics: list[Any], flags: set[str]
) -> Iterator[int]:
    """Drop sentinel metrics. Yield rows whose score is the sentinel, or that keep only flags."""
    if sentinel in chain(scores, chain.from_iterable(map(dict.values, filter(None, metrics)))):
        for row, named in enumerate(metrics):
            if is_hit := named and sentinel in named.values():
                metrics[row] = {name: value for name, value in named.items() if value != sentinel}
            is_bare = is_hit and scores[row] is None and flags.issuperset(metrics[row])
            if is_bare or scores[row] == sentinel:
                yield row


def _missing(field: str, named_by: Sequence[str], instead: Sequence[str] = ()) -> RowError:
    cause = f"the row has no `{named_by[0]}`, which names the {field} in the other rows"
    if field != "system":
        hint = "If it is a summary, remove it, or skip it with `skip_invalid=True`."
    elif instead:
        hint = f"To go by `{instead[0]}` alone, add {map_option(system=','.join(instead))}."
    else:
        hint = f"If all the rows are of one system, add {map_option(system='')}."
    return RowError(cause, hint=hint)
