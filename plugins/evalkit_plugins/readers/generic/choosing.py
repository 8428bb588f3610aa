"""Chooses which field is which, from the user's `--map` and a sample of the rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalkit import RowError, as_text, brief
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.names import USUAL, matches, plain

Choices = dict[str, tuple[str, ...]]
"""The paths of each field. None at all means that the user switched the field off."""

_SEVERAL_PATHS = ("case", "task", "system", "input", "metrics", "metadata")
_CALL_WORDS = frozenset({"ok", "success", "succeeded", "failed", "failure"})


class Sample:
    """Some flattened rows."""

    def __init__(self, rows: Sequence[dict[str, Any]]) -> None:
        self.rows = rows
        self.paths = list(dict.fromkeys(path for row in rows for path in row))

    def values(self, path: str) -> list[Any]:
        return [row[path] for row in self.rows if not values.is_blank(row.get(path))]

    def candidates(self, field: str, usual: tuple[str, ...] | None = None) -> list[str]:
        """The paths that `field` may have, by their names and values, best first."""
        return [path for _, _, path in self.ranked(field, usual)]

    def ranked(
        self, field: str, usual: tuple[str, ...] | None = None
    ) -> list[tuple[int, int, str]]:
        found = matches(field, USUAL[field] if usual is None else usual, self.paths)
        return [match for match in found if fits(field, match[2], self.values(match[2]))]

    def determines(self, causes: Sequence[str], effect: str) -> bool:
        """Whether rows that agree on `causes` agree on `effect`."""
        seen: dict[Any, str | None] = {}
        for row in self.rows:
            cause, value = as_text([row.get(path) for path in causes]), as_text(row.get(effect))
            if value is not None and seen.setdefault(cause, value) != value:
                return False
        return True

    def is_unique(self, paths: Sequence[str]) -> bool:
        return len({as_text([row.get(p) for p in paths]) for row in self.rows}) == len(self.rows)

    def no_grade(self) -> RowError:
        return self.cannot_tell(
            "cannot tell which field holds the verdict or the score",
            "Name it, as in --map passed=FIELD or --map score=FIELD. "
            "Likewise --map case=FIELD and --map system=FIELD.",
        )

    def cannot_tell(self, cause: str, advice: str) -> RowError:
        leaves = [p for p in self.paths if not any(type(r.get(p)) is dict for r in self.rows[:20])]
        seen = ", ".join(brief(path, 40) for path in leaves[:40]) + (", ..." * (len(leaves) > 40))
        return RowError(cause, hint=f"The fields are: {seen or 'none'}.\n{advice}")


def fits(field: str, path: str, found: Sequence[Any]) -> bool:
    """Whether the values under a usual name are of the kind that the field has."""
    name = plain(path.rpartition(".")[2])
    if field in ("metrics", "metadata", "vars"):
        return all(isinstance(v, dict) or str(v).startswith("{") for v in found)
    if field in ("input", "prompt", "output", "expected"):
        return True
    if field == "error":  # a number there measures how far off the answer was
        return not any(type(v) is float and v for v in found)
    if found and all(isinstance(v, dict | list) for v in found):
        return False
    words = {values.word(value) for value in found}
    if field == "passed" and name in names.LOOSE_VERDICTS:
        is_numeric = words <= {"0", "1", "0.0", "1.0"}
        return bool(words) and not is_numeric and words <= values.VERDICT_WORDS.keys()
    if field == "system" and name == "system":  # it may be the system prompt
        return all(len(text.split()) <= 6 and not text.endswith(".") for text in words)
    if name == "grade" or field in ("trial", "total_tokens"):
        return all(text.replace(".", "").replace(",", "").isdigit() for text in words)
    return True


def choose(sample: Sample, mapping: Mapping[str, tuple[str, ...]]) -> Choices:
    choices = {field: _mapped(sample, field, paths) for field, paths in mapping.items()}
    taken = {path for field, paths in choices.items() if field != "case" for path in paths}
    sample.paths = [path for path in sample.paths if path not in taken]
    for field in USUAL:
        if field not in ("case", "system", *choices) and (path := _best(sample, field)):
            choices[field] = (path,)
    if "system" not in choices and (found := sample.ranked("system")):
        found = [match for match in found if sample.values(match[2])]
        paths = tuple(path for depth, _, path in found if depth == found[0][0])
        choices |= {"system": paths} if paths else {}
    _settle_grading(sample, choices, mapping)
    if "case" not in choices:
        _choose_case(sample, choices)
    if choices.get("task") == choices.get("case"):
        choices["task"] = ()
    return choices


def _mapped(sample: Sample, field: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    if field not in USUAL:
        raise RowError(f"--map has no field {field!r}", hint=f"It takes: rows, {', '.join(USUAL)}.")
    if len(paths) > 1 and field not in _SEVERAL_PATHS:
        raise RowError(f"--map {field} takes one path")
    spellings = {tuple(map(plain, path.split("."))): path for path in sample.paths}
    found = [
        path if path in sample.paths else spellings.get(tuple(map(plain, path.split("."))))
        for path in paths
    ]
    if None in found and field != "error":  # errors may be rarer than the sample is long
        raise sample.cannot_tell(
            f"no row has the field {paths[found.index(None)]!r}", f"Correct --map {field}=PATH."
        )
    return tuple(known or given for known, given in zip(found, paths, strict=True))


def _best(sample: Sample, field: str) -> str | None:
    found = sample.ranked(field)
    found = [match for match in found if sample.values(match[2])] or found
    if field in ("score", "passed") and len(found) > 1 and found[0][:2] == found[1][:2]:
        first, second = found[0][2], found[1][2]
        if any(first in row and second in row for row in sample.rows):
            raise sample.cannot_tell(
                f"cannot tell whether `{first}` or `{second}` is the {field} field",
                f"Choose one, as in --map {field}={first}",
            )
    if found and field == "output":  # prefer the text to the whole response around it
        inner = (f"{found[0][2]}.{name}" for name in ("output", "content", "text"))
        return next((path for path in inner if path in sample.paths), found[0][2])
    return found[0][2] if found else None


def _settle_grading(sample: Sample, choices: Choices, mapping: Mapping[str, Any]) -> None:
    named_scores = [p for p in sample.paths if plain(p).endswith("score") and "." not in p]
    if "metrics" not in mapping:
        others = [path for path in sample.candidates("score") if "." not in path] + named_scores
        extra = [p for p in others if (p,) != choices.get("score") and _is_numeric(sample, p)]
        choices["metrics"] = tuple(dict.fromkeys([*choices.get("metrics", ()), *extra]))
    if "score" not in choices:
        metrics = [
            path
            for path in sample.paths
            if (path in choices["metrics"] or path.rpartition(".")[0] in choices["metrics"])
            and _is_numeric(sample, path)
        ]
        if len(metrics) == 1:
            choices["score"] = (metrics[0],)
    if not choices["metrics"] and "metrics" not in mapping:
        del choices["metrics"]
    if "passed" not in mapping and choices.get("score") and "status" in choices:
        # Beside a score, `status: success` says that the call went through, not that it passed.
        words = {values.word(value) for value in sample.values(choices["status"][0])}
        if choices.get("passed") == choices["status"] and words <= _CALL_WORDS | values.ERROR_WORDS:
            choices["passed"] = ()
    if not (choices.get("score") or choices.get("passed")):
        raise sample.no_grade()


def _is_numeric(sample: Sample, path: str) -> bool:
    try:
        return bool([values.number(value, "point") for value in sample.values(path)])
    except values.BadValue:
        return False


def _choose_case(sample: Sample, choices: Choices) -> None:
    systems = choices.get("system", ())
    content = choices.get("input") or choices.get("vars") or choices.get("prompt")
    ranked = [match for match in sample.ranked("case") if sample.values(match[2])]
    ids = [path for depth, _, path in ranked if depth == ranked[0][0]]
    if len(ids) > 1:
        ids = _narrowed(sample, ids, content, systems)
    if not ids and not content:
        ids = sample.candidates("case", names.LAST_RESORT_CASES + names.POSITIONS)[:1]
    if len(ids) > 1 or not (ids or content):
        raise sample.cannot_tell(
            f"cannot tell whether `{ids[0]}` or `{ids[1]}` names the case"
            if ids
            else "cannot tell which field names the case",
            f"Name it, as in --map case={ids[0] if ids else 'FIELD'}. "
            "Several fields may be joined with commas.",
        )
    if ids and content and _counts_rows(sample, ids[0], content[0], systems):
        ids = []
    choices["case"] = tuple(ids)


def _narrowed(
    sample: Sample, ids: list[str], content: Sequence[str] | None, systems: Sequence[str]
) -> list[str]:
    """Of several ids, the one that names the case, or all that still may."""
    if content:
        ids = [path for path in ids if sample.determines([path, *systems], content[0])] or ids
    named = [path for path in ids if plain(path) not in names.ROW_OR_CASE_IDS]
    sure = [path for path in named if plain(path) not in names.LOOSE_CASE_IDS]
    if sure or (named and (content or sample.is_unique([*named, *systems]))):
        ids = named
    finest = [a for a in ids if all(sample.determines([a], b) for b in ids)]
    if finest and not (finest[0] not in named and named and sample.is_unique(finest[:1])):
        return finest[:1]
    return ids


def _counts_rows(sample: Sample, path: str, content: str, systems: Sequence[str]) -> bool:
    """Whether a plain `id` is the row's own: no two rows share it, yet systems share inputs."""
    return (
        plain(path) in names.ROW_OR_CASE_IDS
        and sample.is_unique([path])
        and not all(sample.determines([content], system) for system in systems)
    )
