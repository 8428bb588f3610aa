"""The one mapping from a generic row to a result."""

import json
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from evalkit import Case, Result, RowError, System, mask
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import Choices, Sample
from evalkit_plugins.readers.generic.names import USUAL, flatten, plain

_ABSENT = "\0"
_SINGLE = (
    "case", "task", "input", "vars", "prompt", "output", "expected", "description", "metadata",
    "passed", "score", "error", "status", "reason", "latency_ms", "latency_s", "cost",
    "input_tokens", "output_tokens", "total_tokens", "cached", "trial", "row_id",
)  # fmt: skip
_TELLING = ("passed", "score", "output", "error", "status")
_READY = (float, int, type(None))
_MOST_LAYOUTS = 256
_NO_SYSTEM = System()


class _Layout:
    """Where the fields are in rows that have exactly these paths.

    A row need not look like the sample: an error, say, may first turn up far into the file.
    """

    def __init__(self, row: dict[str, Any], choices: Choices) -> None:
        spellings = {tuple(map(plain, path.split("."))): path for path in row}
        own = Sample([row])
        chosen = {path for paths in choices.values() for path in paths}
        own.paths = [path for path in own.paths if path not in chosen]
        self.paths: Choices = {}
        for field in USUAL:
            spelt = (
                path if path in row else spellings.get(tuple(map(plain, path.split("."))), _ABSENT)
                for path in choices.get(field, ())
            )
            self.paths[field] = (
                tuple(spelt) if field in choices else tuple(own.candidates(field)[:1])
            )
        self.late_system = None if "system" in choices else next(iter(self.paths["system"]), None)
        telling = (path for field in _TELLING for path in self.paths[field])
        self.is_result = any(path in row for path in telling)
        self.joined = {f: p for f, p in self.paths.items() if len(p) > 1 and f in _SINGLE}
        self.take: Callable[[Any], tuple[Any, ...]] = itemgetter(
            *(_ABSENT + f if f in self.joined else (*self.paths[f], _ABSENT)[0] for f in _SINGLE)
        )
        self.take_system = itemgetter(_ABSENT, *self.paths["system"])
        used = {path for paths in self.paths.values() for path in paths}
        self.extras = [path for path in row if path not in used and "." not in path]


class RowMapper:
    def __init__(self, choices: Choices, decimals: values.Decimals, *, joins_system: bool) -> None:
        self._choices = choices
        self._decimals = decimals
        self._joins_system = joins_system
        self._has_ids = bool(choices["case"])
        self._id_is_position = any(plain(path) in names.POSITIONS for path in choices["case"])
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._systems: dict[tuple[Any, ...], System] = {}

    def __call__(self, row: dict[str, Any]) -> Result:
        if dict in map(type, row.values()):
            row = flatten(row)
        layout = self._layouts.get(shape := tuple(row)) or self._new_layout(shape, row)
        if not layout.is_result:
            raise RowError("the row is not a result: it has no verdict, score, output or error")
        row[_ABSENT] = None
        for field, paths in layout.joined.items():
            row[_ABSENT + field] = _joined(field, paths, row)
        (
            case_id, task, given, variables, prompt, output, expected, description, metadata,
            passed, score, error, status, reason, latency, seconds, cost,
            input_tokens, output_tokens, total_tokens, cached, trial, row_id,
        ) = layout.take(row)  # fmt: skip

        if error is not None:
            error = values.error_text(error)
        if status is not None and values.word(status) in values.ERROR_WORDS:
            error = error or values.word(status)
        if passed is not None and type(passed) is not bool:
            if values.word(passed) in values.ERROR_WORDS:
                error = error or values.word(passed)
            passed = self._parsed(values.verdict, passed, layout, "passed")
        if score is not None and type(score) is not float:
            score, passed = self._score(score, passed, layout)
        if passed and error:
            reason, error = reason or error, None

        case_id = case_id if case_id is None else values.label(case_id)
        if not self._has_ids and given is None and variables is None:
            given = prompt
        if case_id is None and (self._has_ids or (given is None and variables is None)):
            raise self._missing("case")
        if seconds is not None and latency is None:
            seconds = self._number(seconds, layout, "latency_s")
            latency = seconds and seconds * 1000
        if type(given) is dict and not self._has_ids and variables is None:
            given, variables = None, given

        number = self._number
        return Result(
            Case(
                case_id,
                given,
                variables and self._parsed(_object, variables, layout, "vars"),
                task if task is None else values.label(task),
                description if description is None else values.label(description),
                expected,
                metadata and self._parsed(_object, metadata, layout, "metadata"),
                id_is_position=self._id_is_position,
            ),
            self._system(row, layout),
            passed,
            score,
            error,
            reason,
            prompt,
            mask(output) if type(output) is dict else output,
            latency if type(latency) in _READY else number(latency, layout, "latency_ms"),
            cost if type(cost) in _READY else number(cost, layout, "cost"),
            input_tokens and number(input_tokens, layout, "input_tokens"),
            output_tokens and number(output_tokens, layout, "output_tokens"),
            total_tokens and number(total_tokens, layout, "total_tokens"),
            cached is not None and bool(self._parsed(values.verdict, cached, layout, "cached")),
            self._metrics(row, layout) if layout.paths["metrics"] else None,
            id=row_id if row_id is None else values.label(row_id),
            trial=None if trial is None else _whole(number(trial, layout, "trial")),
            metadata=_extras(row, layout) if layout.extras else None,
        )

    def _new_layout(self, shape: tuple[str, ...], row: dict[str, Any]) -> _Layout:
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        self._layouts[shape] = _Layout(row, self._choices)
        return self._layouts[shape]

    def _system(self, row: dict[str, Any], layout: _Layout) -> System:
        parts = layout.take_system(row)
        if parts is None:
            return _NO_SYSTEM
        try:
            return self._systems[parts]
        except KeyError:
            pass
        except TypeError:  # an object or an array, which cannot be a key
            parts = tuple(map(values.label, parts))
        labels = [text for part in parts if (text := values.label(part))]
        if layout.late_system:
            if not labels:
                return _NO_SYSTEM
            raise RowError(
                f"this row names a system in `{layout.late_system}`, but the first rows do not",
                hint="Give every row a system, or add --map system= to read all as one.",
            )
        if not labels:
            raise self._missing("system")
        name, *rest = ["/".join(labels)] if self._joins_system else labels
        self._systems[parts] = System(name, variant="/".join(rest) or None)
        return self._systems[parts]

    def _score(
        self, value: Any, passed: bool | None, layout: _Layout
    ) -> tuple[float | None, bool | None]:
        """People also write verdicts where scores go."""
        if isinstance(value, str) and not value.strip()[:1].isdigit():
            stated = values.VERDICT_WORDS.get(values.word(value))
            if stated is not None:
                return float(stated), stated if passed is None else passed
        return self._number(value, layout, "score"), passed

    def _metrics(self, row: dict[str, Any], layout: _Layout) -> dict[str, float | None]:
        metrics: dict[str, float | None] = {}
        for path in layout.paths["metrics"]:
            value = row.get(path)
            is_object = isinstance(value, dict) or str(value).startswith("{")
            named = self._parsed(_object, value, layout, "metrics") if is_object else {path: value}
            for name, item in named.items():
                inner = item.get("score", item.get("value")) if isinstance(item, dict) else item
                try:
                    if (number := values.number(inner, self._decimals)) is not None:
                        metrics[name.strip()] = number
                except values.BadValue as fault:
                    if not is_object:
                        raise RowError(f"`{path}` {fault}", field=path.split(".")) from None
        return metrics

    def _number(self, value: Any, layout: _Layout, field: str) -> float | None:
        return self._parsed(lambda v: values.number(v, self._decimals), value, layout, field)  # type: ignore[no-any-return]

    def _parsed(self, parse: Callable[[Any], Any], value: Any, layout: _Layout, field: str) -> Any:
        try:
            return parse(value)
        except values.BadValue as fault:
            path = layout.paths[field][0]
            hint = f"Correct it, or name another field with --map {field}=PATH."
            raise RowError(f"`{path}` {fault}", field=path.split("."), hint=hint) from None

    def _missing(self, field: str) -> RowError:
        choices = self._choices
        paths = choices[field] or choices.get("input") or choices.get("vars") or choices["prompt"]
        return RowError(f"the row has no `{paths[0]}`, which names the {field} in the other rows")


def _joined(field: str, paths: tuple[str, ...], row: Mapping[str, Any]) -> Any:
    if field in ("input", "metadata"):
        return {path: row[path] for path in paths if row.get(path) is not None} or None
    labels = [values.label(row.get(path)) or "" for path in paths]
    return "/".join(text.replace("/", "//") for text in labels) if any(labels) else None


def _object(value: Any) -> dict[str, Any]:
    """An object, which a table's cell holds as JSON."""
    try:
        found = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise values.BadValue("is not an object")
    return found


def _whole(number: float | None) -> int | None:
    return None if number is None or number != number else int(number)


def _extras(row: Mapping[str, Any], layout: _Layout) -> dict[str, Any]:
    """Objects are left out: they may be a response's metadata or a provider's settings."""
    found = ((path, row[path]) for path in layout.extras)
    return {path.strip(): v for path, v in found if isinstance(v, str | int | float)}
