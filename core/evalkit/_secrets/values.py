"""Masked copies of JSON values, and a quick scan for those that need one."""

import html
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from types import NoneType
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec
import orjson

from evalkit._digest import digest
from evalkit._secrets.names import (
    OTHER_WORDS,
    PASSWORD_WORDS,
    Kind,
    is_placeholder,
    is_secret,
    kind_in_pair,
    kind_of_field,
    without_scheme,
)
from evalkit._secrets.text import MASK, TRIGGERS, compiled, credentials_in, mask_text

encode_lines = msgspec.json.Encoder().encode_lines

_HEADERS_OR_ENV = re.compile(r"headers$|^env[_-]?(vars)?$", re.IGNORECASE)
_SESSION_IDS = ("sessionId", "session_id")
"""These fields are masked, but their values are left alone in other texts."""
_FIELD_WORDS = rf"{PASSWORD_WORDS}|{OTHER_WORDS}|session.id|connection.?string|headers|env"
_SUSPECT_NAME = (
    rf'(?:{_FIELD_WORDS})[^"\\\n]*":["\[{{]'
    rf'|(?:{PASSWORD_WORDS}|pass|pw|key|token|auth)(?:[^"\\\ns][^"\\\n]*)?":-?\d'
    rf'|(?:name|key|header)":"[\w-]*(?:{PASSWORD_WORDS}|{OTHER_WORDS})'
)
"""The end of a name and the start of its value; or the name in an object of a name and a value."""
_INTO_NAME = r'[{,]"(?:[^"\\\n]|\\.)*'
"""Limits the search to JSON keys, since searching all text would double the cost of the scan."""
_SUSPECT_ROW = rf'(?U){TRIGGERS}|"{re.escape(MASK)}"|(?i:{_INTO_NAME}(?:{_SUSPECT_NAME}))'.encode()
"""Matches a JSON row with a suspect text or a suspect name. `(?U)` ends each match early."""
_MOST_SECRETS = 100
"""How many of one value's secrets are looked for in other texts. Each costs a pass over them."""


def suspect_rows(values: Sequence[Any]) -> Iterable[int]:
    """The indexes of the values that `mask` may change, from one pass over them all."""
    if not any(values):
        return ()
    try:
        if not set(map(type, values)) <= {str, NoneType}:
            return suspect_lines(encode_lines(values))
        lines = orjson.dumps(values, option=orjson.OPT_INDENT_2)  # three times as fast on text
    except (TypeError, UnicodeError):  # a foreign type, or a lone surrogate
        return range(len(values))
    return (line - 1 for line in suspect_lines(lines))  # the first line is `[`


def suspect_lines(lines: bytes) -> Iterator[int]:
    """Like `suspect_rows`, for values that are already encoded as lines of JSON."""
    line = position = 0
    while match := compiled(_SUSPECT_ROW).search(lines, position):
        line += lines.count(b"\n", position, match.start())
        yield line
        line, position = line + 1, lines.index(b"\n", match.start()) + 1


def mask(value: Any) -> Any:
    """A copy of a text or a JSON value without its credentials.

    A credential that one field gives away by its name is masked in the other fields too.
    """
    return masked(value, secrets_in(value) if isinstance(value, Mapping | list | tuple) else ())


def masked(value: Any, known: Collection[str] = (), kind: Kind | None = None) -> Any:
    """Like `mask`, given the `known` secrets and the `kind` of the name that holds the value."""
    if is_secret(value, kind):
        return MASK
    if isinstance(value, str):
        return mask_text(value, known)
    if isinstance(value, list | tuple):
        return [masked(item, known, kind or kind_in_pair(value, n)) for n, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {
            _masked_name(name, known): masked(item, known, _kind(value, name))
            for name, item in value.items()
        }
    return value


def _masked_name(name: Any, known: Collection[str]) -> Any:
    return mask_name(name, tuple(secret for secret in known if secret in str(name)))


@lru_cache(maxsize=4096, typed=True)
def mask_name(name: Any, known: tuple[str, ...] = ()) -> Any:
    """Mask a name or an id, and add a digest so that different names stay different."""
    if not isinstance(name, str) or (shown := mask_text(name, known)) == name:
        return name
    return f"{shown} {digest(name.encode(errors='replace'))[:12]}"


def secrets_in(value: Any) -> set[str]:
    """The credentials in a JSON value, in each spelling in which another text may repeat them."""
    return spellings(islice(filter(_is_distinctive, _credentials(value, None)), _MOST_SECRETS))


def spellings(secrets: Iterable[str]) -> set[str]:
    return {spelling for secret in secrets for spelling in _spellings(secret)}


@lru_cache(maxsize=256)
def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    data = secret.encode(errors="replace")
    in_urls = quote(data), quote(data, safe=""), quote(data, safe="!'()*"), quote_plus(data)
    twice_escaped = (json.dumps(text)[1:-1] for text in escaped)
    recased = secret.upper(), secret.lower()
    return {secret, html.escape(secret), *recased, *in_urls, *escaped, *twice_escaped}


def _kind(fields: Mapping[Any, Any], field: object) -> Kind | None:
    name, value = str(field), fields[field]
    # `env: prod` and a table's `headers` hold no pairs of names and values.
    if _HEADERS_OR_ENV.search(name) and re.search("[:=]", str(value)):
        return "plain"
    return kind_of_field(name) or kind_in_pair(fields, field)


def _credentials(value: Any, kind: Kind | None) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            if str(name) in _SESSION_IDS:
                continue
            # Not all that is under `headers` or `auth` is secret: `application/json` is not.
            yield from _credentials(item, _kind(value, name) or (kind and "doubtful"))
    elif isinstance(value, list | tuple):
        for n, item in enumerate(value):
            yield from _credentials(item, kind_in_pair(value, n) or kind)
    elif is_secret(value, kind):
        yield without_scheme(str(value))
    elif isinstance(value, str):
        yield from (value[start:end] for start, end in credentials_in(value))


def _is_distinctive(secret: str) -> bool:
    """Whether it can be masked wherever it stands, without taking ordinary words with it."""
    return len(secret) >= (8 if secret.isalpha() else 6) and not is_placeholder(secret)
