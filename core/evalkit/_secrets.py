"""What is kept of values that may hold credentials."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from evalkit._values import digest

MASK = "[REDACTED]"

_SECRET_NAME = re.compile(
    r"""(pass(word|wd|phrase)|secret|credential|authorization|cookie|connectionstring
        |(api|access|secret|private|signing|subscription|license|auth|client|master)key(id)?)s?$
      |(?<!bos)(?<!eos)(?<!pad)(?<!stop)(?<!first)(?<!per)(?<!next)token$
      |^(auth|bearer|jwt|pwd|sessionid)$""",
    re.VERBOSE,
)
_NEVER_KEPT = re.compile(r"headers?$|^env(ironment|vars)?$|^basepath$")
_HARMLESS = frozenset({
    "model", "modelname", "pretrained", "revision", "dtype", "apiversion", "region",
    "temperature", "topp", "topk", "seed", "n", "stream", "frequencypenalty", "presencepenalty",
    "maxtokens", "maxoutputtokens", "maxcompletiontokens", "maxnewtokens", "reasoningeffort",
})  # fmt: skip
_URL_LOGIN = re.compile(r"(?<=://)[^/\s\"']+@")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s\"']+")


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


@lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    """Whether a field's name plainly says that it holds a credential."""
    return _SECRET_NAME.search(_plain(name)) is not None


@lru_cache(maxsize=4096)
def _is_masked(name: str) -> bool:
    return is_secret(name) or _plain(name) in ("headers", "env")


def _mask_parameter(match: re.Match[str]) -> str:
    name = match[1]
    secret = is_secret(name) or _plain(name).endswith(("key", "sig", "signature", "code"))
    return f"{name}={MASK}" if secret else match[0]


def mask_urls(text: str) -> str:
    """`text` without the logins and keys that URLs carry."""
    if "://" not in text:
        return text
    return _URL_PARAMETER.sub(_mask_parameter, _URL_LOGIN.sub("", text))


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
            name: MASK if item and item is not True and _is_masked(name) else mask(item)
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
            if not is_secret(name) and not _NEVER_KEPT.search(_plain(name))
        }
    return mask(value)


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
