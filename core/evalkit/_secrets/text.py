"""Finds and masks the credentials in a text.

The patterns run on RE2, which takes linear time on any input. Each finds a candidate, which a
function then judges.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from evalkit._secrets.names import (
    OTHER_WORDS,
    OWNERS,
    PASSWORD_WORDS,
    SCHEMES,
    UUID,
    is_placeholder,
    kind_of_label,
    looks_random,
)

MASK = "[REDACTED]"

Span = tuple[int, int]

_KEY_FORMATS = (
    r"sk-[\w-]{16,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek and others
    r"[sr]k_(?:live_|test_|prod_)?[A-Za-z\d]{16,}",  # Stripe, ElevenLabs
    r"(?:gh[pousr]|hf|api_org|gsk|r8|npm|ntn|lin_api|whsec|shp(?:at|ss)|do[opr]_v1)_[A-Za-z\d]{20,}",
    r"(?:github_pat|lsv2_(?:pt|sk)|pcsk|glsa|sntry[su])_\w{20,}",
    r"(?:gl(?:pat|dt|rt|ptt|cbt|oas)|xai|pplx|nvapi|tvly|xox[abeoprs]|xapp)-[\w-]{20,}",
    r"pypi-AgE[\w-]{20,}|dapi[\da-f]{32}|ATATT3[\w=-]{20,}|hv[sb]\.[\w-]{20,}",
    r"SG\.[\w-]{20,}\.[\w-]{20,}|AGE-SECRET-KEY-1\w{20,}",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:AKIA|ASIA)[A-Z\d]{16}\b",  # AWS
    r"(?:ABSK|bedrock-api-key-)[A-Za-z\d+/]{28,}=*",  # Amazon Bedrock
    r"eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)+",  # JSON Web Tokens
)
_KEYS = "|".join(_KEY_FORMATS)
_BREAK = r"(?:\s|\\+[nr])"
_QUOTE = r"""\\*["'`]"""
_GAP = r"(?:[ \t]|\\+t)*"
_ASSIGNED = rf"(?:(?:{_QUOTE}\]?)?{_GAP}(?:=>|:=|[:=]|%3D){_GAP}(?:{_QUOTE})?|>)"
_SCHEME = rf"(?:(?:{SCHEMES}) +)?"
_WORDS = f"{PASSWORD_WORDS}|{OTHER_WORDS}"
_PLAIN_WORDS = rf"(?:{PASSWORD_WORDS}|(?:{OWNERS})[_-]?(?:key|token|pat)|_pass|_pw|auth|bearer|jwt)"
_GENERATED = r"[\w+/=.~%-]*(?:\d[\w+/=.~%-]{5}|[\w+/=.~%-]{5}\d|[a-z]{16})"
"""The least that a value needs to look random. It spares most code a closer look."""

_NAME = re.compile(r"[?&#]?([\w-]*)")
_INNER_LABEL = re.compile(r"([A-Za-z_-]+)[=:][^=]")
_BARE_VALUE = re.compile(r"""[^\s"'`\\,;&<>(){}\[\]]+""")
_QUOTED_VALUE = {quote: re.compile(rf"(?:[^\s{quote}\\]|\\[^\snrt])+") for quote in "\"'`"}
_LEAD = re.compile(r"\\[bfnrt]|\\u[\da-f]{4}|%[\dA-F]{2}|\[[\d;]*m|_")
"""What may stand right before a key, besides the start of a word: an escape, or a colour code."""
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z_.]*\d?")
_NAME_IN_CODE = re.compile(r"(?=.*(Key|KEY|AUTH))[A-Za-z_.]+(\d+[A-Za-z_.]+){0,2}")
"""Such as `PKCS7PrivateKey`, whose capitals make it look generated."""
_LONG_RUN = re.compile(r"[A-Za-z\d]{16}|\d{6}")
_HEX = re.compile(r"[\da-f]+")
_SHORTEST_TEXT = 5
_JUDGED_LENGTH = 128
"""No more of a value is read until it is known to be a credential, which keeps the time linear."""


class _Rule(NamedTuple):
    pattern: str
    judge: Callable[[str, int, int], Span | None]
    """From the text and the span of a match to the span of the credential, if it is one."""
    trigger: str = ""
    """What any text with such a credential holds, where `pattern` alone is too common."""


def _known_key(text: str, start: int, end: int) -> Span | None:
    if lead := _LEAD.match(text, start):
        start = lead.end()
    key = text[start:end]
    is_generated = looks_random(key) or (_LONG_RUN.search(key) and not is_placeholder(key))
    return (start, end) if is_generated else None


def _private_key(text: str, start: int, end: int) -> Span:
    return start, start + len(text[start:end].rstrip())


def _last_word(text: str, start: int, end: int) -> Span | None:
    word = re.split(r"""[ "'`]|%20""", text[start:end])[-1].rstrip(".")
    start = text.rindex(word, start, end)
    return (start, start + len(word)) if looks_random(word) else None


def _webhook(text: str, start: int, end: int) -> Span | None:
    start = text.rindex("/", start, end) + 1
    return (start, end) if looks_random(text[start:end]) else None


def _login(text: str, start: int, end: int) -> Span | None:
    """From `://user:password@`, or from `-u user:password`."""
    start, end = (start + 3, end - 1) if text[start] == ":" else (text.rindex(" ", 0, end) + 1, end)
    start += text[start] in "\"'"
    if text[start] in "[<{":
        return None
    user, _, password = text[start:end].partition(":")
    if re.match(r"\d+[?#]", password):  # a port and a query
        return None
    is_secret = looks_random(user) or not is_placeholder(password)
    return (start, end) if is_secret else None


def _labelled(text: str, start: int, end: int) -> Span | None:
    """The value after a label such as `api_key=`, `"password": "` or `Authorization: Bearer `."""
    label = text[start:end]
    named = _NAME.match(label)
    assert named
    name, separator = named[1], label[named.end() :]
    in_url = label[0] in "?&#" and separator == "="
    kind = "doubtful" if in_url and name == "code" else kind_of_label(name)
    is_quoted = separator[-1] in _QUOTED_VALUE
    reader = _BARE_VALUE
    if is_quoted and not separator[:-1].endswith("\\"):
        reader = _QUOTED_VALUE[separator[-1]]
    if not kind or not (found := reader.match(text, end, end + _JUDGED_LENGTH)):
        return None
    value, after = found[0], text[found.end() : found.end() + 2]
    if kind == "doubtful" and (inner := _INNER_LABEL.match(value)) and kind_of_label(inner[1]):
        return None  # the inner label speaks for the rest, so that a chain is judged only once
    if is_placeholder(value) or value[0] == "=" or after[:1] in ("(", "["):
        return None
    if " " in separator and not is_quoted and _NAME_IN_CODE.fullmatch(value):
        return None

    is_mixed = len(value) >= 6 and not value.isdigit() and any(map(str.isdigit, value))
    if looks_random(value):
        is_digest = _HEX.fullmatch(value) or UUID.fullmatch(value)
        is_secret = in_url or not (is_digest and name.lower() in ("key", "keys", "signature"))
    elif in_url:
        is_secret = kind == "plain" or (is_mixed and name != "code")
    elif kind == "doubtful":
        is_secret = False
    elif separator.lower().endswith("basic "):  # a short login in Base64 does not look random
        is_secret = is_mixed or not (value.islower() or value.isupper() or value.istitle())
    elif is_quoted:
        is_secret = not after.startswith(" ")  # or else it begins a sentence
    elif separator == "=":  # a setting, unless it is an argument in a call
        is_secret = not (_IDENTIFIER.fullmatch(value) and _is_argument(value, after))
    else:
        is_secret = is_mixed and not re.search(r"[_.][A-Za-z]", value)
    if not is_secret:
        return None
    whole = reader.match(text, end) or found
    return end, end + len(whole[0] if is_quoted else whole[0].rstrip("."))


def _is_argument(identifier: str, after: str) -> bool:
    return after.startswith((")", ", ", ",\n", "\n)", "\n ")) or "." in identifier.rstrip(".")


def _cookies(text: str, start: int, end: int) -> Span | None:
    start = text.index(" ", start) + 1
    return (start, end) if any(map(looks_random, re.split("[=; ]", text[start:end]))) else None


_RULES = (
    _Rule(rf"(?:\b|{_LEAD.pattern})(?:{_KEYS})", _known_key),
    _Rule(
        rf"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----{_BREAK}*(?:[\w-]+: [\w ,.-]+{_BREAK}+)*"
        rf"(?:[A-Za-z\d+/=]{{16,}}{_BREAK}*)+"
        rf"(?:(?:[A-Za-z\d+/=]+{_BREAK}*){{0,2}}-----END [A-Z ]*-----)?",
        _private_key,
        r"PRIVATE KEY[A-Z ]*-----",
    ),
    _Rule(r"(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks)/[\w/-]{20,}", _webhook),
    _Rule(r"""://[^\s/"'?#:]*(?::[^\s/"']*)?@""", _login),
    _Rule(r""" (?:-u|--user) \\*["']?[A-Za-z][\w.@-]*:[^\s"'\\/]{6,}""", _login),
    _Rule(r"""(?i:cookie): [\w.-]+=[^\s"'\\;]+(?:; [\w.-]+=[^\s"'\\;]+)*""", _cookies),
    _Rule(
        r"(?i:bearer|(?:api key|access key|secret key|token|password|secret)(?: provided| is)?[:*]*"
        rf"|--(?:api-)?key)(?: |%20)(?:{_QUOTE})?[\w+/=.~-]{{12,}}",
        _last_word,
        r"(?i:(?:bearer|key|token|password|secret)(?: provided| is)?[:*]*(?: |%20)"
        rf"(?:{_QUOTE})?{_GENERATED})",
    ),
    _Rule(
        rf"(?i:(?:[?&#]?[\w-]*(?:{_WORDS})[\w-]*|[?&]code){_ASSIGNED}{_SCHEME})",
        _labelled,
        rf"(?i:(?:{_WORDS}|[?&]code)[\w-]*{_ASSIGNED}{_SCHEME}{_GENERATED}"
        rf"|[?&#][\w-]*(?:{_WORDS})[\w-]*=[^\s\d&]*\d"
        rf"|{_PLAIN_WORDS}[\w-]*(?:=|{_ASSIGNED}(?:{_QUOTE}|basic |{_SCHEME}[^\s\d]*\d)))",
    ),
)
TRIGGERS = "|".join(rule.trigger or rule.pattern for rule in _RULES)
"""Matches each text that has a credential, also when that text is written as JSON."""
_ANY_TRIGGER = f"(?U){TRIGGERS}".encode()


@cache
def compiled(pattern: bytes) -> Any:
    import re2  # only when needed, since this module is imported at every start

    options = re2.Options()
    options.never_capture, options.log_errors, options.max_mem = True, False, 64 << 20
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern, options)


def mask_text(text: str, known: Collection[str] = ()) -> str:
    """`text` without its credentials, and without the `known` secrets."""
    spans = [span for secret in known if secret in text for span in _occurrences(secret, text)]
    pieces, done = [], 0
    for start, end in sorted([*spans, *credentials_in(text)]):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _occurrences(secret: str, text: str) -> Iterator[Span]:
    """A short secret counts only as a whole word."""
    pattern = re.escape(secret)
    if len(secret) < 12:
        pattern = rf"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-F]{{2}})){pattern}(?![A-Za-z\d])"
    return (match.span() for match in re.finditer(pattern, text))


def credentials_in(text: str) -> Iterator[Span]:
    """The spans of the credentials, which may overlap."""
    data = _one_byte_each(text)
    if len(data) < _SHORTEST_TEXT or not compiled(_ANY_TRIGGER).search(data):
        return
    for rule in _RULES:
        if rule.trigger and not compiled(f"(?U){rule.trigger}".encode()).search(data):
            continue
        done = 0
        for match in compiled(rule.pattern.encode()).finditer(data):
            if match.end() > done and (span := rule.judge(text, *match.span())):
                done = span[1]
                yield span


def _one_byte_each(text: str) -> bytes:
    """Keeps offsets the same as in the text. Characters beyond ASCII become one unused byte."""
    if text.isascii():
        return text.encode()
    data = text.replace("?", "\0").encode("ascii", "replace")
    return data.translate(bytes.maketrans(b"?\0", b"\x80?"))
