"""Finds and masks the credentials in a text.

The patterns run on RE2, which takes linear time on any input. Each finds a candidate, which a
function then judges.
"""

import re
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from evalkit._secrets.names import (
    OTHER_WORDS,
    OWNERS,
    PASSWORD_WORDS,
    SCHEMES,
    UUID,
    is_passphrase,
    is_placeholder,
    is_secret,
    kind_in_pair,
    kind_of_label,
    looks_random,
    without_scheme,
)

MASK = "[REDACTED]"

Span = tuple[int, int]

_KEY_FORMATS = (
    r"sk-[\w-]{16,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek and others
    r"[sr]k_(?:live_|test_|prod_)?[A-Za-z\d]{16,}",  # Stripe, ElevenLabs
    r"(?:gh[pousr]|hf|api_org|gsk|r8|npm|ntn|lin_api|whsec|shp(?:at|ss)|do[opr]_v1)_[A-Za-z\d]{20,}",
    r"(?:github_pat|lsv2_(?:pt|sk)|pcsk|glsa|sntry[su]|wandb_v1)_\w{20,}",
    r"fw_[A-Za-z\d]{20,}|(?:tgp_v1_|csk-)[\w-]{20,}",  # Fireworks, Together, Cerebras
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",  # Telegram
    r"(?:gl(?:pat|dt|rt|ptt|cbt|oas)|xai|pplx|nvapi|tvly|xox[abeoprs]|xapp)-[\w-]{20,}",
    r"pypi-AgE[\w-]{20,}|dapi[\da-f]{32}|ATATT3[\w=-]{20,}|hv[sb]\.[\w-]{20,}",
    r"SG\.[\w-]{20,}\.[\w-]{20,}|AGE-SECRET-KEY-1\w{20,}",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:AKIA|ASIA)[A-Z\d]{16}\b",  # AWS
    r"(?:ABSK|bedrock-api-key-)[A-Za-z\d+/]{28,}=*",  # Amazon Bedrock
    r"eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)+",  # JSON Web Tokens
)
_KEYS = "|".join(_KEY_FORMATS)
_BREAK = r"(?:\s|\\+[fnrt])"
_QUOTE = r"""\\*["'`]"""
_GAP = r"(?:[ \t]|\\+t)*"
_ASSIGNED = rf"(?:(?:{_QUOTE}\]?)?{_GAP}(?:=>|:=|[:=]|%3D){_GAP}(?:{_QUOTE})?|>)"
_DESCRIPTION = (
    rf"(?:(?:{_QUOTE})?(?:type|in|kind|description|enabled|disabled|required|secret|sensitive)"
    rf"""{_ASSIGNED}[^"'`\\\n]*(?:{_QUOTE})?,?{_BREAK}*){{0,4}}"""
)
"""Fields such as `"type": "string"`, which may stand between a name and its value."""
_THEN_VALUE = rf"(?:{_QUOTE})?(?:,|: ?\{{)?{_BREAK}*{_DESCRIPTION}(?:{_QUOTE})?value"
"""What follows the name in `{"name": "X-Api-Key", "value": "..."}`, and in its YAML or XML."""
_IN_QUOTES = r"""[^"'`\\\n]+"""
_THEN_NAME = rf"{_QUOTE},{_BREAK}*{_DESCRIPTION}(?:{_QUOTE})?(?:name|key|header){_ASSIGNED}"
"""What stands between the value and the name when they come the other way round."""
_SCHEME = rf"(?:(?:{SCHEMES}) +)?"
_WORDS = f"{PASSWORD_WORDS}|{OTHER_WORDS}"
_PLAIN_WORDS = rf"(?:{PASSWORD_WORDS}|(?:{OWNERS})[_-]?(?:key|token|pat)|_pass|_pw|auth|bearer|jwt)"
_THEN_WORD = rf"(?: provided| is)?[:*]*(?:{_BREAK}|%20)+(?:[(|] *)?(?:{_QUOTE})?"
"""What stands between `API key` and its value in a sentence or a table."""
_FLAG = rf"--[\w-]*(?:{PASSWORD_WORDS}|key|token) "
_OPTIONS = r"""(?: -[\w.=@:/-]+(?: \\*["']?\w[\w.@:/-]*\\*["']?)?)*"""
"""Command-line options, such as ` -u root --host=db`."""
_GENERATED = r"[\w+/=.~%-]*(?:\d[\w+/=.~%-]{5}|[\w+/=.~%-]{5}\d|[a-z]{16})"
"""A cheap test that every random-looking value passes. It spares most code a closer look."""

_LABEL = re.compile(r"(?P<in_url>[?&#]?)(?P<name>[\w-]*)(?P<separator>.+)", re.DOTALL)
_OPENING_QUOTE = re.compile(rf"{_QUOTE}{_SCHEME}$", re.IGNORECASE)
_INNER_LABEL = re.compile(r"([A-Za-z_-]+)[=:][^=]")
_BARE_VALUE = re.compile(r"""[^\s"'`\\,;&<>(){}\[\]]+""")
_QUOTED_VALUE = {quote: re.compile(rf"(?:[^\s{quote}\\]|\\[^\snrt])+") for quote in "\"'`"}
_PHRASE = re.compile(r"""(\\*["'`])(?![\s,;:)\]}])(?P<words>(?:(?!\1)(?:\\.|.)){2,200}+)\1(?!\w)""")
_PAIR = re.compile(
    rf""".{_BREAK}*b?({_QUOTE})(?P<name>[\w-]+)\1,{_BREAK}*
        b?({_QUOTE})(?P<value>(?:(?!\3).){{1,2000}}+)\3,?{_BREAK}*[)\]]""",
    re.VERBOSE,
)
_VALUE_FIRST = re.compile(rf"(?i)value{_ASSIGNED}(?P<value>{_IN_QUOTES}){_THEN_NAME}(?P<name>.+)")
_LEAD = re.compile(r"\\[bfnrt]|\\u[\da-f]{4}|%[\dA-F]{2}|\[[\d;]*m|_")
"""What may stand right before a key, besides the start of a word: an escape, or a colour code."""
_BUTTON = re.compile(r"type=\W*(submit|button|checkbox|radio)")
"""An HTML control whose `value` is usually a caption, whatever its name."""
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z_.]*\d?")
_NAME_IN_CODE = re.compile(r"(?=.*(Key|KEY|AUTH))[A-Za-z_.]+(\d+[A-Za-z_.]+){0,2}")
"""An identifier such as `PKCS7PrivateKey`, whose capitals make it look generated."""
_ATTRIBUTE = re.compile(r"([A-Za-z_]+\.)+[A-Z]+(_[A-Z]+)+")
"""A dotted constant, such as `process.env.NPM_ID_TOKEN`."""
_LONG_RUN = re.compile(r"[A-Za-z\d]{16}|\d{6}")
_HEX = re.compile(r"[\da-f]+")
_SHORTEST_TEXT = 5
_JUDGED_LENGTH = 128
"""How much of a value is read to decide if it is a credential. The cap keeps the time linear."""


class _Rule(NamedTuple):
    pattern: str
    judge: Callable[[str, int, int], Span | None]
    """Takes the text and a match's span, and returns the credential's span if it is one."""
    trigger: str = ""
    """A pre-filter that any text with such a credential matches, where `pattern` is too common."""


def _known_key(text: str, start: int, end: int) -> Span | None:
    if lead := _LEAD.match(text, start):
        start = lead.end()
    key = text[start:end]
    is_generated = looks_random(key) or (_LONG_RUN.search(key) and not is_placeholder(key))
    return (start, end) if is_generated else None


def _private_key(text: str, start: int, end: int) -> Span:
    return start, start + len(text[start:end].rstrip())


def _last_word(text: str, start: int, end: int) -> Span | None:
    word = re.split(rf"""["'`(|]|{_BREAK}|%20""", text[start:end])[-1].rstrip(".")
    start = text.rindex(word, start, end)
    return (start, start + len(word)) if looks_random(word) else None


def _webhook(text: str, start: int, end: int) -> Span | None:
    start = text.rindex("/", start, end) + 1
    return (start, end) if looks_random(text[start:end]) else None


def _login(text: str, start: int, end: int) -> Span | None:
    """The login in `://user:password@` or in `-u user:password`."""
    if text[start] == ":":
        start, end = start + len("://"), end - len("@")
    else:
        start = text.rindex(" ", 0, end) + 1
    start += text[start] in "\"'"
    if text[start] in "[<{":
        return None
    user, _, password = text[start:end].partition(":")
    if re.match(r"\d+[?#]", password):  # a port and a query
        return None
    return (start, end) if looks_random(user) or not is_placeholder(password) else None


def _password_option(text: str, start: int, end: int) -> Span | None:
    """The password in `mysql -psecret` or in `sshpass -p secret`."""
    password = text[start:end].rpartition(" -p")[2].lstrip(" \\\"'")
    return None if is_placeholder(password) else (end - len(password), end)


def _basic_login(text: str, start: int, end: int) -> Span | None:
    """`user:password` in Base64, which may be too short to look random."""
    start = text.index(" ", start) + 1
    encoded = text[start:end].rstrip("=")
    login = b64decode(encoded[: len(encoded) // 4 * 4])  # whole groups, since it may be cut short
    is_login = re.fullmatch(rb"[\w.@+-]*:[^\0-\x1f]*", login) and len(encoded) >= 8
    return (start, end) if is_login or (len(encoded) >= 16 and looks_random(encoded)) else None


def _pair(text: str, start: int, end: int) -> Span | None:
    """The value in `("api_key", "...")` or in `{"value": "...", "name": "Authorization"}`."""
    if not (found := _PAIR.match(text, start) or _VALUE_FIRST.fullmatch(text, start, end)):
        return None
    name, value = found.group("name", "value")
    if not is_secret(value, kind_in_pair((name, value), 1)):
        return None
    return text.index(without_scheme(value), found.start("value")), found.end("value")


def _labelled(text: str, start: int, end: int) -> Span | None:
    """The value after a label such as `api_key=`, `"password": "` or `Authorization: Bearer `."""
    label = _LABEL.fullmatch(text, start, end)
    assert label
    name, separator = label["name"], label["separator"]
    in_url = bool(label["in_url"]) and separator == "="
    if not (kind := "doubtful" if in_url and name == "code" else kind_of_label(name)):
        return None
    if _BUTTON.search(separator):
        kind = "doubtful"
    if kind == "plain" and (phrase := _phrase(text, label)):
        return phrase
    quote = separator[-1] if separator[-1] in _QUOTED_VALUE else None
    reader = _QUOTED_VALUE[quote] if quote and separator[-2] != "\\" else _BARE_VALUE
    if not (found := reader.match(text, end, end + _JUDGED_LENGTH)):
        return None
    value, after = found[0], text[found.end() : found.end() + 2]
    if kind == "doubtful" and (inner := _INNER_LABEL.match(value)) and kind_of_label(inner[1]):
        return None  # `key=token=...` is judged at its last label, and so only once
    if is_placeholder(value) or value[0] == "=" or after.startswith(("(", "[")):
        return None
    is_name = _ATTRIBUTE.fullmatch(value) or (" " in separator and _NAME_IN_CODE.fullmatch(value))
    if is_name and not quote:
        return None

    is_mixed = len(value) >= 6 and not value.isdigit() and any(map(str.isdigit, value))
    if looks_random(value):
        is_digest = _HEX.fullmatch(value) or UUID.fullmatch(value)
        is_found = in_url or not (is_digest and name.lower() in ("key", "keys", "signature"))
    elif in_url:
        is_found = kind == "plain" or (is_mixed and name != "code")
    elif kind == "doubtful":
        is_found = False
    elif quote:
        is_found = not after.startswith(" ")  # or else it begins a sentence
    elif separator == "=":  # a setting, unless it is an argument in a call
        is_found = not (_IDENTIFIER.fullmatch(value) and _is_argument(value, after))
    else:
        is_found = is_mixed and not re.search(r"[_.][A-Za-z]", value)
    if not is_found:
        return None
    whole = (reader.match(text, end) or found)[0]
    return end, end + len(whole if quote else whole.rstrip("."))


def _phrase(text: str, label: re.Match[str]) -> Span | None:
    """Several words in quotes, as in `"password": "correct horse battery"`."""
    is_prose = label["name"].lower() == "secret" and label["separator"].startswith(":")
    opening = _OPENING_QUOTE.search(label[0][-32:])
    if is_prose or not opening:
        return None
    found = _PHRASE.match(text, label.end() - len(opening[0]))
    if found and " " in found["words"] and is_passphrase(label["name"], found["words"]):
        return found.span("words")
    return None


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
    _Rule(
        rf"(?:(?:^|[^/\w]|\\[nt])mysql[a-z]*{_OPTIONS} -p|(?:sshpass|docker login){_OPTIONS} -p )"
        r"""\\*["']?[^\s"'`\\]{4,}""",
        _password_option,
    ),
    _Rule(r"(?i:basic) [A-Za-z\d+/]+[A-Z\d][A-Za-z\d+/]*=*", _basic_login),
    _Rule(rf"(?i:[(\[]{_BREAK}*b?{_QUOTE}[\w-]*(?:{_WORDS})[\w-]*{_QUOTE},)", _pair),
    _Rule(
        rf"(?i:value{_ASSIGNED}{_IN_QUOTES}{_THEN_NAME}[\w-]*(?:{_WORDS})[\w-]*)",
        _pair,
        rf"(?i:{_THEN_NAME}[\w-]*(?:{_WORDS}))",
    ),
    _Rule(r"""(?i:cookie): [\w.-]+=[^\s"'\\;]+(?:; [\w.-]+=[^\s"'\\;]+)*""", _cookies),
    _Rule(
        rf"(?i:(?:bearer|(?:api|access|secret)[ _-]?key|token|password|secret){_THEN_WORD})"
        r"[\w+/=.~-]{12,}",
        _last_word,
        rf"(?i:(?:bearer|key|token|password|secret){_THEN_WORD}{_GENERATED})",
    ),
    _Rule(
        rf"(?i:{_FLAG}(?:{_QUOTE})?)",
        _labelled,
        rf"(?i:{_FLAG}(?:{_QUOTE}|[^\s\d]*\d|{_GENERATED}))",
    ),
    _Rule(
        rf"(?i:(?:[?&#]?[\w-]*(?:{_WORDS})[\w-]*|[?&]code)(?:{_THEN_VALUE})?{_ASSIGNED}{_SCHEME})",
        _labelled,
        rf"(?i:(?:{_WORDS}|[?&]code)[\w-]*"
        rf"(?:{_THEN_VALUE}{_ASSIGNED}|{_ASSIGNED}{_SCHEME}{_GENERATED})"
        rf"|[?&#][\w-]*(?:{_WORDS})[\w-]*=[^\s\d&]*\d"
        rf"|{_PLAIN_WORDS}[\w-]*(?:=|{_ASSIGNED}(?:{_QUOTE}|{_SCHEME}[^\s\d]*\d)))",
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
    """The spans of a secret in a text. A short secret counts only as a whole word."""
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
    """The text as bytes with the same offsets: each non-ASCII character becomes one unused byte."""
    if text.isascii():
        return text.encode()
    data = text.replace("?", "\0").encode("ascii", "replace")
    return data.translate(bytes.maketrans(b"?\0", b"\x80?"))
