"""What is kept of values that may hold credentials."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from evalkit._values import digest

MASK = "[REDACTED]"
_SHORTEST_KEY = 8

_SECRET_NAME = re.compile(
    r"""(pass(word|wd|phrase)|pwd|secret|credential|authorization|cookie|connectionstring
        |(api|access|secret|private|signing|subscription|license|auth|client|master
          |encryption|virtual|openai|anthropic|azure)key(id)?)s?$
      |(?<!bos)(?<!eos)(?<!pad)(?<!unk)(?<!mask)(?<!stop)
       (?<!first)(?<!last)(?<!next)(?<!per)(?<!max)token$
      |^(auth|bearer|jwt|sessionid)$""",
    re.VERBOSE,
)
# In a URL or a setting, unlike a var, a bare `key` is a credential too.
_SECRET_PARAMETER = re.compile(r"(key|sig|signature|pfx)$|^(pass|(auth|access)code)$")
_HEADERS_OR_ENV = re.compile(r"headers$|^env(vars)?$")
_SETTINGS = re.compile(r"(args|config|settings)$")
_NEVER_KEPT = re.compile(r"headers?$|^env(ironment|vars)?$|^basepath$")
_HARMLESS = frozenset({
    "model", "modelname", "pretrained", "revision", "dtype", "apiversion", "region",
    "temperature", "topp", "topk", "seed", "n", "stream", "frequencypenalty", "presencepenalty",
    "maxtokens", "maxoutputtokens", "maxcompletiontokens", "maxnewtokens", "reasoningeffort",
})  # fmt: skip
_URL_LOGIN = re.compile(r"(?<=://)[^/\s\"'?#:]*(:[^/\s\"']*)?@")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s\"']+")
_LABEL = re.compile(r"""(?<![\w-])([\w-]{1,64})\\?["']?[:=] *\\?["']?((Bearer|Basic|Token) +)?""")
_LABELLED_VALUE = re.compile(r"""[^\s"'\\,;&{}\[\]]+""")


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


@lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    """Whether a field's name plainly says that it holds a credential."""
    return _SECRET_NAME.search(_plain(name)) is not None


@lru_cache(maxsize=4096)
def _is_suspect(name: str) -> bool:
    return is_secret(name) or any(p.search(_plain(name)) for p in (_HEADERS_OR_ENV, _SETTINGS))


def _mask_suspect(name: str, value: Any) -> Any:
    if not value or value is True:
        return value
    if is_secret(name):
        return MASK
    if _HEADERS_OR_ENV.search(_plain(name)):
        # `env: prod` and a table's `headers` hold no pairs of names and values.
        return MASK if re.search("[:=]", str(value)) else value
    return mask_request(value) if isinstance(value, str) else mask(value)


@lru_cache(maxsize=4096)
def _is_secret_parameter(name: str) -> bool:
    return is_secret(name) or _SECRET_PARAMETER.search(_plain(name)) is not None


def _mask_parameter(match: re.Match[str]) -> str:
    name = match[1]
    return f"{name}={MASK}" if name == "code" or _is_secret_parameter(name) else match[0]


def mask_urls(text: str) -> str:
    """`text` without the logins and keys that URLs carry."""
    if "://" not in text:
        return text
    return _URL_PARAMETER.sub(_mask_parameter, _URL_LOGIN.sub("", text))


def mask_request(text: str) -> str:
    """For text that may quote a request: also masks `/path?key=...` and `Authorization: ...`."""
    text = _URL_PARAMETER.sub(_mask_parameter, _URL_LOGIN.sub("", text))
    pieces, end = [], 0
    for label in _LABEL.finditer(text):
        value = _LABELLED_VALUE.match(text, label.end()) if is_secret(label[1]) else None
        if not value or label.start() < end:
            continue
        is_prose = label[0].endswith(": ") and (value[0].isalpha() or len(value[0]) < _SHORTEST_KEY)
        if not is_prose:
            pieces += [text[end : value.start()], MASK]
            end = value.end()
    return "".join([*pieces, text[end:]])


def mask(value: Any) -> Any:
    """A copy of a JSON value with everything under a secret name masked."""
    if isinstance(value, str):
        return mask_urls(value) if "://" in value else value
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [mask(item) for item in value]
    if isinstance(value, dict | Mapping):
        return {
            name: _mask_suspect(name, item) if _is_suspect(name) else mask(item)
            for name, item in value.items()
        }
    return value


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    if isinstance(value, Mapping):
        return {
            name: _without_secrets(item)
            for name, item in value.items()
            if not _is_secret_parameter(name) and not _NEVER_KEPT.search(_plain(name))
        }
    return mask_request(value) if isinstance(value, str) else value


def safe_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they may be stored: harmless values, digests of the rest, and no secrets.

    Secrets leave no trace, so that rotating a key changes nothing.
    """
    return {
        name: value
        if _plain(name) in _HARMLESS and not isinstance(value, list | dict)
        else f"digest:{digest(value)}"
        for name, value in sorted(_without_secrets(config).items())
    }
