"""The one mapping from generic rows to results, a column at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from evalkit import Case, RowError, System
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import Choices
from evalkit_plugins.readers.generic.fields import Fields

_NUMBERS = ("cost", "input_tokens", "output_tokens", "total_tokens", "trial")
_TELLING = ("passed", "score", "output", "error", "status", "completed")


class RowMapper(NamedTuple):
    choices: Choices
    mapped: frozenset[str]
    """The fields that the user named."""
    settled: frozenset[str]
    """The paths that the choices took into account."""
    decimals: values.Decimals

    def columns(self, rows: Sequence[dict[str, Any]]) -> dict[str, Sequence[Any]]:
        fields = Fields(rows, self.choices, self.mapped, self.settled)
        self._refuse_late_names(fields)
        number = partial(values.number, decimals=self.decimals)
        columns = {name: fields.parsed(name, number, ready=(int, float)) for name in _NUMBERS}
        return columns | {
            **self._grades(fields),
            "latency_ms": self._latencies(fields),
            "case": self._cases(fields),
            "system": self._systems(fields),
            "prompt": fields.raw("prompt"),
            "output": fields.raw("output"),
            "cached": list(map(bool, fields.parsed("cached", values.verdict, ready=(bool,)))),
            "metrics": self._metrics(fields),
            "id": fields.parsed("row_id", values.label),
            "metadata": fields.unused(),
        }

    def _refuse_late_names(self, fields: Fields) -> None:
        for field in ("case", "system"):
            if field in fields.late and not self.choices.get(field):
                raise RowError(
                    f"this row names a {field} in `{fields.late[field][0]}`, but most rows do not",
                    hint=f"Give every row a {field}, or ignore it with {names.map_option(field)}.",
                )

    def _grades(self, fields: Fields) -> dict[str, Sequence[Any]]:
        passed = fields.parsed("passed", values.verdict, ready=(bool,))
        scores = fields.parsed("score", partial(values.score, decimals=self.decimals), (int, float))
        reasons = list(fields.raw("reason"))
        errors = fields.errors()
        for field in ("status", "passed", "score", "completed"):
            for row, word in fields.words(field, values.ERROR_WORDS):
                errors[row] = errors[row] or word
        for row, word in fields.words("score", values.VERDICT_WORDS):
            if passed[row] is None:
                passed[row] = values.VERDICT_WORDS[word]
        if fields.paths["completed"]:
            for row, completed in enumerate(fields.parsed("completed", values.word)):
                if values.VERDICT_WORDS.get(completed) is False:
                    errors[row] = errors[row] or "the call did not complete"
        for row, (verdict, error) in enumerate(zip(passed, errors, strict=True)):
            if error:
                if verdict or (verdict is False and error.startswith("AssertionError")):
                    reasons[row], errors[row] = reasons[row] or error, None  # graded after all
            elif verdict is None and scores[row] is None and not fields.has_any(row, _TELLING):
                raise RowError("the row is not a result: it has no verdict, score, output or error")
        return {"passed": passed, "score": scores, "error": errors, "reason": reasons}

    def _latencies(self, fields: Fields) -> Sequence[float | None]:
        parse = partial(values.milliseconds, decimals=self.decimals)
        if fields.paths["latency_ms"] and "latency_s" not in self.mapped:
            return fields.parsed("latency_ms", partial(parse, scale=1), ready=(int, float))
        return fields.parsed("latency_s", partial(parse, scale=1000))

    def _cases(self, fields: Fields) -> list[Case]:
        id_paths = self.choices["case"]
        is_position = any(names.plain(path) in names.POSITIONS for path in id_paths)
        has_content = id_paths or self.choices.get("input") or self.choices.get("vars")
        described = zip(
            fields.raw("case"),
            fields.raw("input" if has_content else "prompt"),
            fields.parsed("vars", values.as_object, ready=(dict,)),
            fields.raw("task"),
            fields.raw("description"),
            fields.raw("expected"),
            fields.parsed("metadata", values.as_object, ready=(dict,)),
            strict=True,
        )
        cases: list[Case] = []
        previous = None
        for facts in described:
            # Python takes 1 and true for equal, so only an id or a text shows a case again.
            if facts == previous and (id_paths or type(facts[1]) is str):
                cases.append(cases[-1])
                continue
            case_id, given, variables, task, description, *rest = previous = facts
            case_id, task, description = map(values.label, (case_id, task, description))
            if not id_paths and variables is None and type(given) is dict:
                given, variables = None, given
            if case_id is None and (id_paths or (given is None and not variables)):
                raise fields.missing("case", "input", "vars", "prompt")
            case = Case(case_id, given, variables, task, description, *rest)
            case.id_is_position = is_position
            cases.append(case)
        return cases

    def _systems(self, fields: Fields) -> Sequence[System]:
        parts, settings = fields.labels("system"), fields.labels("variant")
        if not parts and not settings:
            return [System()] * fields.size
        keys = list(zip(*parts, *settings, strict=True))
        systems = {key: self._system(key, len(parts)) for key in set(keys)}
        if parts and not all(system.name for system in systems.values()):
            raise fields.missing("system")
        return [systems[key] for key in keys]

    def _system(self, key: Sequence[Any], parts: int) -> System:
        """Unless the user joins them, further fields show in a name only where they are needed."""
        named, settings = (
            [*filter(None, map(values.label, s))] for s in (key[:parts], key[parts:])
        )
        name, *rest = ["/".join(named)] if "system" in self.mapped or not named else named
        return System(name or None, variant="/".join(rest + settings) or None)

    def _metrics(self, fields: Fields) -> Sequence[dict[str, float] | None]:
        if not fields.paths["metrics"]:
            return [None] * fields.size
        metrics: list[dict[str, float]] = [{} for _ in range(fields.size)]
        for spellings in filter(None, fields.paths["metrics"]):
            parse = partial(values.metrics, name=spellings[0].strip(), decimals=self.decimals)
            for named, found in zip(
                metrics, fields.parse(spellings, "metrics", parse), strict=True
            ):
                named.update(found or ())
        return metrics
