"""evalkit's exceptions, and the location in a file that they point to."""

from collections.abc import Sequence

from attrs import frozen

from evalkit._secrets.text import mask_text

Place = int | str
"""Where a row is in its source: a byte offset, or a name such as an archive's member."""


@frozen
class Location:
    """A spot in a file, as an editor counts it."""

    file: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


class EvalkitError(Exception):
    """A failure that a person can act on: the cause, where it is, and what to try."""

    code = "error"
    """The kind of failure, for programs. Unlike the message, it stays the same between releases."""

    def __init__(
        self,
        message: str,
        *,
        location: Location | None = None,
        hint: str | None = None,
        code: str | None = None,
    ) -> None:
        self.message = mask_text(message)  # it may quote a value, and it will reach a log
        super().__init__(self.message)
        self.location = location
        self.hint = hint and mask_text(hint)
        self.code = code or self.code

    def __str__(self) -> str:
        text = f"{self.location}: {self.message}" if self.location else self.message
        return f"{text}\n{self.hint}" if self.hint else text


class InputError(EvalkitError):
    """A source cannot be read as it stands."""

    code = "bad-input"


class UnclaimedError(InputError):
    """No reader recognises a source."""

    code = "unclaimed"


class PluginError(EvalkitError):
    """A plugin is missing, ambiguous or at fault."""

    code = "plugin"


class StoreError(EvalkitError):
    """A store cannot be opened, or cannot do what was asked."""

    code = "store"


class RowError(Exception):
    """What a reader raises for a bad row. The core turns it into a located `InputError`.

    `field` is the path to the value at fault. `at` is the row's place, which the core
    fills in for the rows that it hands out. A reader that parses a file itself may give a `line`
    and a `column` instead, both counted from 1.
    """

    def __init__(
        self,
        message: str,
        *,
        field: Sequence[str | int] = (),
        hint: str | None = None,
        at: Place | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.field = tuple(field)
        self.hint = hint
        self.at = at
        self.line = line
        self.column = column
