"""Which names hold a credential, and which values look like one."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

Kind = Literal["plain", "doubtful"]
"""Any value under a plain name is a credential. Under a doubtful name, it must look like one."""

PASSWORD_WORDS = "password|passwd|passphrase|passcode|pwd|secret|credential|creds|authorization"
OTHER_WORDS = "key|token|pass|pw|pat|auth|bearer|jwt|cookie|sig|signature|session_?id|dsn"
OWNERS = (
    "api|access|secret|private|signing|subscription|license|auth|oauth|client|master|encryption"
    "|virtual|account|refresh|session|bearer|bot|security|sas|openai|anthropic|azure|aws|google"
    "|gemini|groq|mistral|cohere|openrouter|hf|huggingface|github|gitlab|slack|stripe"
)
"""The prefixes that make a `key` or a `token` a credential."""

SCHEMES = "bearer|basic|bot|token|key|api-?key"
"""What stands before the credential in an `Authorization` header."""

_LONGEST_NAME = 80
_NAME_FIELDS = ("name", "Name", "key", "Key", "header")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDING = r"""s?(_(prod|production|dev|staging|test|live|old|new|backup|value|header|string|v|us|eu
                  |confirm|confirmation|for_\w+))*$"""
_PLAIN = re.compile(
    rf"""({PASSWORD_WORDS}|pass_word|pass_phrase|connection_?string|access_?key_?id
         |({OWNERS})_?(key|token|pat)
         |(^|_)(db|database|user|admin|root|smtp|mail|ftp|ssh|proxy|redis|mysql|pg|postgres
                |sql|mongo|login|account|app|auth)_?(pass|pw)
         |^(x_|basic_|http_|proxy_)?auth|^bearer|^jwt|^set_cookie
        ){_ENDING}""",
    re.VERBOSE,
)
_NOT_PLAIN = re.compile(r"^(has|is|needs|requires|use|prior|pre|trade|work|travel)_")
_DOUBTFUL = re.compile(rf"(^|_)({PASSWORD_WORDS}|{OTHER_WORDS})s?(_|$)|(key|token)$")
_HARMLESS = re.compile(
    r"""(^|_)(cache|primary|foreign|sort|partition|idempotency|public|answer|object|row|case|task
             |test|page|next|bos|eos|pad|unk|mask|stop|start|end|target|first|last|max)_(key|token)s?$
       |(?<!session)_(id|name|hash|digest|address|path|file|url|type|count)s?$""",
    re.VERBOSE,
)
_ENVIRONMENT_VARIABLE = re.compile(r"[A-Z][A-Z\d_]*_(KEY|TOKEN|PASS|PW|PAT)(_\d+)?")

UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_NO_CREDENTIAL = re.compile(r"(?i:x{8})|\s|[^!-~]|://|^0x[\da-fA-F]{1,40}$|\.[a-z]{2,5}$")
_RUN = re.compile(r"[A-Za-z\d]{10,}")
_LETTER_MEETS_DIGIT = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_SYLLABLES = re.compile(r"[A-Z]?(?=[a-z]{0,2}[aeiouy])[a-z]{3,}")
_SCHEME = re.compile(rf"^({SCHEMES}) +", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    rf"""^(\$[{{(]|\$[a-z_]+\d?$|[<{{\[]|%[(s]|%\w+%$)|^\W*$|x{{4}}|\*{{3}}|\.{{3}}|…|redacted
       |^(your|insert|enter|replace|example|dummy)[a-z_-]*$|^your[_-]|[_-]here$
       |^(none|null|nil|undefined|true|false|str|string|boolean|required|optional|empty|include)\??$
       |^(my[_-]?)?({PASSWORD_WORDS}|((api|access)[_-]?)?(key|token)|pass|pw)s?$
       |(?-i:^[A-Z_]+_(KEY|KEY_ID|TOKEN|SECRET|PASSWORD)$)""",
    re.VERBOSE | re.IGNORECASE,
)
_WORDS_ONLY = re.compile(r"([^\W\d]|[.-])*|(new_)?password[12]")
_TOPICS = ("auth", "bearer", "jwt")
"""As the first item of a list, these are more often a tag or a module than a credential's name."""
_TAKES_PHRASES = re.compile("pass|pw|secret|key|token", re.IGNORECASE)
_MESSAGE = re.compile(
    r"""\b(must|should|cannot|required|invalid|incorrect|please|enter|your)\b
       |^(password|(the|an?)\ .*(password|key|token|secret))\b""",
    re.VERBOSE | re.IGNORECASE,
)


def _words(name: str) -> str:
    """`HF_TOKEN_2` and `hfToken` as `hf_token`."""
    return "_".join(_WORD.findall(name[-_LONGEST_NAME:])).lower()


@lru_cache(maxsize=4096)
def kind_of_label(name: str) -> Kind | None:
    """What a name in running text or code says about the value after it."""
    words = _words(name)
    if _PLAIN.search(words):
        return "doubtful" if _NOT_PLAIN.match(words) else "plain"
    return "doubtful" if _DOUBTFUL.search(words) and not _HARMLESS.search(words) else None


@lru_cache(maxsize=4096)
def kind_of_field(name: str) -> Kind | None:
    """Like `kind_of_label`, for a var or a field, where `ACME_KEY` cannot be a constant in code."""
    kind = kind_of_label(name)
    return "plain" if kind and _ENVIRONMENT_VARIABLE.fullmatch(name) else kind


def kind_in_pair(pair: Sequence[Any] | Mapping[Any, Any], place: object) -> Kind | None:
    """The kind of `pair[place]`, if it is the value in `[name, value]` or in `{name, value}`."""
    if isinstance(pair, Mapping):
        if place not in ("value", "Value") or not isinstance(pair[place], str):
            return None
        return _kind_of_name(next(filter(None, map(pair.get, _NAME_FIELDS)), None))
    if place != 1 or len(pair) != 2 or not isinstance(pair[1], str):
        return None
    name, value = pair[0], without_scheme(pair[1])
    if not (kind := _kind_of_name(name)):
        return None
    if name.lower() in _TOPICS:
        return "doubtful"
    if " " in value:
        return kind if is_passphrase(name, value) else "doubtful"
    # `["password", "email"]` is only a list of names.
    return "doubtful" if _WORDS_ONLY.fullmatch(value) or is_placeholder(value) else kind


def _kind_of_name(name: object) -> Kind | None:
    return kind_of_field(name) if isinstance(name, str) and " " not in name else None


def is_passphrase(name: str, words: str) -> bool:
    """Whether several words under a plain name are its value, and not a message about it."""
    is_about_it = _MESSAGE.search(words[:_LONGEST_NAME]) or is_placeholder(words)
    return _TAKES_PHRASES.search(name) is not None and not is_about_it


def is_secret(value: object, kind: Kind | None) -> bool:
    """Whether the whole value is a credential, under a name of that kind."""
    if kind == "plain":
        return bool(value) and value is not True
    return kind is not None and isinstance(value, str) and looks_random(value)


def without_scheme(value: str) -> str:
    return _SCHEME.sub("", value.strip())


def is_placeholder(value: str) -> bool:
    """Whether it is a stand-in such as `YOUR_API_KEY`, `${TOKEN}`, `<password>` or `xxxx`."""
    return _PLACEHOLDER.search(value[:_LONGEST_NAME]) is not None and not looks_random(value)


def looks_random(value: str) -> bool:
    """Whether a value looks generated, unlike a word, an identifier, a path or a number."""
    value = without_scheme(value)[:256].replace("; ", ";")  # as between cookies
    if _NO_CREDENTIAL.search(value):
        return False
    if UUID.search(value) or any(map(_is_random_run, _RUN.findall(value))):
        return True
    if len(value) < 16:
        return False
    # Few of a generated key's letters make up syllables, unlike those of `camelCaseNames`.
    stray_letters = sum(map(str.isalpha, _SYLLABLES.sub("", value)))
    is_mixed_case = not (value.islower() or value.isupper())
    return len(_LETTER_MEETS_DIGIT.findall(value)) >= 7 or (
        is_mixed_case and stray_letters >= max(9, len(value) / 4)
    )


def _is_random_run(run: str) -> bool:
    changes = len(_LETTER_MEETS_DIGIT.findall(run))
    is_one_case = run.islower() or run.isupper()
    return changes >= 3 or (is_one_case and len(run) >= (20 if changes else 32))
