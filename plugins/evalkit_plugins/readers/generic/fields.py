"""The chosen fields, as the columns of some rows."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from evalkit import RowError
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import Choices
from evalkit_plugins.readers.generic.frame import Frame

_NULL = type(None)


class Fields:
    """`paths` gives each part of each field, in all the spellings that these rows have.

    A field that the sample lacked is looked for again: an error, say, may first turn up far
    into the file.
    """

    def __init__(self, frame: Frame, choices: Choices) -> None:
        self._frame, self._choices = frame, choices
        self.size = len(frame.rows)
        self.paths = {f: list(map(frame.spellings_of, paths)) for f, paths in choices.items()}
        used = self._used()
        frame.paths = [path for path in frame.paths if path not in used]
        for field in names.USUAL.keys() - choices.keys():
            found = frame.candidates(field)
            self.paths[field] = [found] if found else []

    def _used(self) -> set[str]:
        return {path for parts in self.paths.values() for paths in parts for path in paths}

    def _column(self, spellings: Sequence[str]) -> list[Any]:
        first, *others = [self._frame.columns[path] for path in spellings] or [[None] * self.size]
        for other in others:
            first = [b if a is None else a for a, b in zip(first, other, strict=True)]
        return first

    def _types(self, spellings: Sequence[str]) -> set[type]:
        return set[type]().union(*(self._frame.types[path] for path in spellings)) - {_NULL}

    def _spellings(self, field: str) -> Sequence[str]:
        return self.paths[field][0] if self.paths[field] else ()

    def raw(self, field: str) -> list[Any]:
        parts = self.paths[field]
        if len(parts) < 2:
            return self._column(self._spellings(field))
        rows = zip(*map(self._column, parts), strict=True)
        if field in ("input", "metadata"):
            paths = self._choices[field]
            return [
                {p: v for p, v in zip(paths, row, strict=True) if v is not None} or None
                for row in rows
            ]
        labelled = ([values.label(value) or "" for value in row] for row in rows)
        return [
            "/".join(t.replace("/", "//") for t in row) if any(row) else None for row in labelled
        ]

    def labels(self, spellings: Sequence[str]) -> list[Any]:
        return self.parse(spellings, "system", values.label, ready=(str,))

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
        column = self._column(spellings)
        if self._types(spellings).issubset(ready):
            return list(column)
        try:
            return [None if value is None else parse(value) for value in column]
        except values.BadValue as fault:
            hint = f"Correct it, or name another field with --map {field}=PATH."
            path = spellings[0]
            raise RowError(f"`{path}` {fault}", field=path.split("."), hint=hint) from None

    def words(self, field: str) -> list[tuple[int, str]]:
        """The rows in which a field holds text, with that text."""
        if str not in self._types(self._spellings(field)):
            return []
        return [(row, values.word(v)) for row, v in enumerate(self.raw(field)) if type(v) is str]

    def has_any(self, row: int, fields: Sequence[str]) -> bool:
        """Whether a row has one of some fields, be it null."""
        members = self._frame.rows[row]
        wanted = (path for field in fields for path in self._spellings(field))
        chosen = (path for field in fields for path in self._choices.get(field, ()))
        return any(p in members or p.partition(".")[0] in members for p in (*wanted, *chosen))

    def unused(self) -> Sequence[dict[str, Any] | None]:
        """Each row's other fields. Objects are left out: they may be a provider's settings."""
        used = self._used()
        others = {name for name in self._frame.columns if name not in used}
        if not others:
            return [None] * self.size
        return [
            {
                n.strip(): v
                for n, v in row.items()
                if n in others and isinstance(v, str | int | float)
            }
            for row in self._frame.rows
        ]

    def missing(self, field: str, *stand_ins: str) -> RowError:
        path = next(paths[0] for f in (field, *stand_ins) if (paths := self._choices.get(f)))
        return RowError(f"the row has no `{path}`, which names the {field} in the other rows")
