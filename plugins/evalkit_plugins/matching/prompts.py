"""What a prompt is called, given the label that its producer wrote.

Promptfoo puts the text of a file prompt into its label, so the label changes with every edit.
Stores keep that label as a system's `variant`, since it may be the only trace of the text.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from evalkit import brief
from evalkit_plugins.matching.file_vars import FILE_PREFIX, FileNames

_NAME_WIDTH = 48
_LONGEST_PREFIX = 1000
_FOLDERS = r"(?:[A-Za-z]:(?=[\\/]))?(?:[^\n:{]*[\\/])?"
_STEM = r"[^\s:{\\/]+(?: [^\s:{\\/]+){0,2}"
_LABEL = r"(?P<label>[^\n{]{1,80}?)"
_SCRIPTS = "[cm]?[jt]s|py|rb|pl|sh|bash|exe|bat|cmd|ps1"
_FILE_LABELS = (
    rf"(?P<path>{_FOLDERS}{_STEM}\.(?:txt|md|j2|jsonl?|ya?ml|py)): ",
    rf"(?P<path>{_FOLDERS}{_STEM}\.(?:jsonl|{_SCRIPTS})(?::[\w.$]+)?)\Z",
    rf"{_LABEL}: {_FOLDERS}{_STEM}\.txt: ",
    rf'{_LABEL}: (?:\[\s*)?\{{\s*"',  # one of several lines of a labelled JSONL file
    r"(?P<label>Prompt \d+) - ",  # a row of a CSV file
)
_ABSOLUTE = r"[\\/]|[A-Za-z]:[\\/]"


class FilePrompt(NamedTuple):
    name: str
    """Its label, or else its path."""
    is_path: bool


def file_prompt(variant: str | None, template: str | None) -> FilePrompt | None:
    """The prompt file that the label `variant` refers to, or None if it refers to none."""
    if not variant or variant == template:
        return None
    for pattern in _FILE_LABELS:
        if found := re.match(pattern, variant[:_LONGEST_PREFIX]):
            is_path = found.lastgroup == "path"
            return FilePrompt(found[1].replace("\\", "/") if is_path else found[1], is_path)
    return None


def is_prompt_text(variant: str, template: str | None) -> bool:
    """Whether a label may be the prompt's text, as it is for an unlabelled inline prompt."""
    return variant == template or bool(re.search(r"\{\{|\s.*\s", variant, re.DOTALL))


def short_label(variant: str) -> str:
    return brief(variant, _NAME_WIDTH)


def prompt_names(prompts: Sequence[tuple[str | None, str | None]]) -> list[str]:
    """A name for each of a run's prompts, which are given as their variant and template.

    An absolute path keeps only as many folders as set it apart, so it is the same in any checkout.
    """
    found = [file_prompt(*prompt) for prompt in prompts]
    absolute = {
        file: FILE_PREFIX + file.name
        for file in found
        if file and file.is_path and re.match(_ABSOLUTE, file.name)
    }
    files = FileNames(list(absolute.values()))
    names = []
    for file, (variant, _) in zip(found, prompts, strict=True):
        if file is None:
            names.append(short_label(variant or ""))
        elif file in absolute:
            names.append(files.shortened(absolute[file]).removeprefix(FILE_PREFIX))
        else:
            names.append(file.name)
    return names
