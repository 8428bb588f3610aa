"""The chosen fields, as the columns of some rows."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from evalkit import RowError
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import JOINED, Choices
from evalkit_plugins.readers.generic.frame import Frame

_NULL = type(None)
_GRADES = ("passed", "score", "error")


class Fields:
    """`paths` gives each part of each field, in all the spellings that these rows have.

    What the sample lacked is looked for again: an error, say, may first turn up far into
    the file. `settled` has the paths that the sample did fill, and `mapped` the user's fields.
    """

    def __init__(
        self,
        rows: Sequence[dict[str, Any]],
        choices: Choices,
        mapped: Collection[str],
        settled: Collection[str],
    ) -> None:
        frame = Frame(rows, also=(path for field in mapped for path in choices[field]))
        self._frame, self._choices = frame, choices
        self.size = len(rows)
        self.paths = {f: list(map(frame.spellings_of, paths)) for f, paths in choices.items()}
        used = self._used()
        frame.paths = [path for path in frame.paths if path not in used and path not in settled]
        self.late = {
            field: found
            for field in names.USUAL
            if field not in mapped
            and (found := list(filter(frame.values, frame.candidates(field))))
        }
        for field in names.USUAL:
            parts = self.paths.get(field, [])
            if field in _GRADES or field not in (*choices, "variant"):
                parts += [self.late[field]] if field in self.late else []
            is_joined = field in JOINED or not parts
            self.paths[field] = parts if is_joined else [[p for part in parts for p in part]]

    def _used(self) -> set[str]:
        return {path for parts in self.paths.values() for paths in parts for path in paths}

    def _types(self, spellings: Sequence[str]) -> set[type]:
        return set[type]().union(*(self._frame.types[path] for path in spellings)) - {_NULL}

    def _spellings(self, field: str) -> Sequence[str]:
        return self.paths[field][0] if self.paths[field] else ()

    def raw(self, field: str) -> list[Any]:
        parts = self.paths[field]
        if len(parts) < 2:
            return self._frame.first_of(self._spellings(field))
        rows = zip(*map(self._frame.first_of, parts), strict=True)
        if field in ("input", "metadata"):
            paths = self._choices[field]
            return [
                {p: v for p, v in zip(paths, row, strict=True) if v not in (None, "")} or None
                for row in rows
            ]
        labelled = ([values.label(value) or "" for value in row] for row in rows)
        return [
            "/".join(t.replace("/", "//") for t in row) if any(row) else None for row in labelled
        ]

    def labels(self, field: str) -> list[list[Any]]:
        """A column of names for each part of a field."""
        return [self.parse(part, field, values.label, (str,)) for part in self.paths[field]]

    def errors(self) -> list[str | None]:
        """The first error that each row tells of. An empty one does not hide the next."""
        paths = self._spellings("error")
        errors = self.parse(paths[:1], "error", values.error_text)
        for path in paths[1:]:
            more = self.parse([path], "error", values.error_text)
            errors = [first or second for first, second in zip(errors, more, strict=True)]
        return errors

    def parsed(
        self, field: str, parse: Callable[[Any], Any], ready: Collection[type] = ()
    ) -> list[Any]:
        """A field's values, of which those of the `ready` types need no parsing."""
        if len(self.paths[field]) > 1:
            return self.raw(field)
        return self.parse(self._spellings(field), field, parse, ready)

    def parse(
        self,
        spellings: Sequence[str],
        field: str,
        parse: Callable[[Any], Any],
        ready: Collection[type] = (),
    ) -> list[Any]:
        column = self._frame.first_of(spellings)
        types = self._types(spellings)
        if types.issubset(ready) and (int not in types or _fit_in_floats(column)):
            return list(column)
        try:
            if types == {str}:  # as in a table, where few texts recur all the time
                parsed = {text: parse(text) for text in set(column) if text is not None}
                return list(map(parsed.get, column))
            return [None if value is None else parse(value) for value in column]
        except values.BadValue as fault:
            hint = f"Correct it, or name another field with {names.map_option(field, 'PATH')}."
            path = spellings[0]
            raise RowError(f"`{path}` {fault}", field=path.split("."), hint=hint) from None

    def words(self, field: str, among: Collection[str]) -> list[tuple[int, str]]:
        """The rows in which a field holds one of some words, with that word."""
        if str not in self._types(self._spellings(field)):
            return []
        column = self.raw(field)
        texts = {v for v in column if type(v) is str and not v[-1:].isdigit()}
        telling = {text: word for text in texts if (word := values.word(text)) in among}
        if not telling:
            return []
        return [
            (row, telling[v]) for row, v in enumerate(column) if type(v) is str and v in telling
        ]

    def has_any(self, row: int, fields: Sequence[str]) -> bool:
        """Whether a row has one of some fields, be it null."""
        members = self._frame.rows[row]
        wanted = (path for field in fields for path in self._spellings(field))
        chosen = (path for field in fields for path in self._choices.get(field, ()))
        return any(p in members or p.partition(".")[0] in members for p in (*wanted, *chosen))

    def unused(self) -> Sequence[dict[str, Any] | None]:
        """Each row's other fields. Objects are left out: they may be a provider's settings."""
        used, frame = self._used(), self._frame
        others = {
            name: name.strip()
            for name, types in frame.types.items()
            if name not in used and "." not in name and not types <= {dict, list, _NULL}
        }
        if not others:
            return [None] * self.size
        return [
            {others[n]: v for n, v in row.items() if n in others and _is_plain(v)}
            for row in frame.rows
        ]

    def missing(self, field: str, *stand_ins: str) -> RowError:
        path = next(paths[0] for f in (field, *stand_ins) if (paths := self._choices.get(f)))
        return RowError(f"the row has no `{path}`, which names the {field} in the other rows")


def _fit_in_floats(numbers: Sequence[Any]) -> bool:
    try:
        sum(filter(None, numbers), 0.0)
    except OverflowError:
        return False
    return True


def _is_plain(value: Any) -> bool:
    """A table's cell holds an object as text."""
    if type(value) is str:
        return not value.startswith(("{", "[{"))
    return isinstance(value, int | float)
