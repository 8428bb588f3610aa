"""A system's settings and address, as its fingerprint sees them.

Stored fingerprints and case variants rest on what is dropped here, so drop no less, and no more
than credentials.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from evalkit._digest import digest
from evalkit._secrets.names import is_secret, kind_of_field
from evalkit._secrets.text import MASK, mask_text

# In a URL or a setting, unlike a var, any `key` or `token` is taken for a credential.
_SECRET_NAME = re.compile(
    r"""(pass(word|wd|phrase)|pwd|secret|credential|authorization|cookie|connectionstring
        |(api|access|secret|private|signing|subscription|license|auth|client|master
          |encryption|virtual|openai|anthropic|azure)key(id)?)s?$
      |(?<!bos)(?<!eos)(?<!pad)(?<!unk)(?<!mask)(?<!stop)
       (?<!first)(?<!last)(?<!next)(?<!per)(?<!max)token$
      |(key|sig|signature|pfx)$
      |^(auth|bearer|jwt|sessionid|pass|(auth|access)code)$""",
    re.VERBOSE,
)
_NEVER_KEPT = re.compile(r"headers?$|^env(ironment|vars)?$|^basepath$")
_HARMLESS = frozenset({
    "model", "modelname", "pretrained", "revision", "dtype", "apiversion", "region",
    "temperature", "topp", "topk", "seed", "n", "stream", "frequencypenalty", "presencepenalty",
    "maxtokens", "maxoutputtokens", "maxcompletiontokens", "maxnewtokens", "reasoningeffort",
})  # fmt: skip
_URL_LOGIN = re.compile(r"(?<=://)[^/\s\"'?#:]*(:[^/\s\"']*)?@")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s\"']+")


def _normal_name(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


@lru_cache(maxsize=4096)
def _is_secret_parameter(name: str) -> bool:
    return _SECRET_NAME.search(_normal_name(name)) is not None


def _mask_parameter(match: re.Match[str]) -> str:
    name = match[1]
    return f"{name}={MASK}" if name == "code" or _is_secret_parameter(name) else match[0]


def mask_urls(text: str) -> str:
    """An address without its login and keys. For other text, use `mask`."""
    return _without_url_secrets(text) if "://" in text else text


def _without_url_secrets(text: str) -> str:
    return _URL_PARAMETER.sub(_mask_parameter, _URL_LOGIN.sub("", text))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    if isinstance(value, Mapping):
        return {
            name: _without_secrets(item)
            for name, item in value.items()
            if not _is_dropped(name, item)
        }
    if isinstance(value, str):
        return mask_text(_without_url_secrets(value))
    return value


def _is_dropped(name: str, value: Any) -> bool:
    if _is_secret_parameter(name) or _NEVER_KEPT.search(_normal_name(name)):
        return True
    return is_secret(value, kind_of_field(str(name)))


def safe_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they may be stored: harmless values, digests of the rest, and no secrets.

    Secrets leave no trace, so that rotating a key changes nothing.
    """
    stored = {}
    for name, value in sorted(_without_secrets(config).items()):
        is_harmless = _normal_name(name) in _HARMLESS and not isinstance(value, list | dict)
        stored[name] = value if is_harmless else f"digest:{digest(value)}"
    return stored
