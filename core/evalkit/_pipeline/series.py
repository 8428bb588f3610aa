"""What the paths and file times of undated runs say about their order."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import zip_longest

_DATE = r"[0-9]{4}(?:[-/\\][0-9]{1,2}){2}(?![0-9])"
_NAME = re.compile(rf"(?:{_DATE}|[^/\\])+")
"""The name of a file or a folder. The folders of a date such as 2026/01/31 count as one."""
_NUMBER = re.compile(f"({_DATE}|[0-9]+)")


def is_later(path: str, earlier: str) -> bool:
    """Whether two paths differ only in the numbers of one name, and those have gone up."""
    changes = _changed_numbers(earlier, path)
    return bool(changes) and changes[0][0] < changes[0][1]


def was_there(path: str, then: datetime) -> bool:
    return os.path.exists(path) and os.path.getmtime(path) < then.timestamp()


def _is_next(path: str, earlier: str) -> bool:
    """Whether `path` has a later date or the very next number. `13b` does not follow `7b`."""
    match _changed_numbers(earlier, path):
        case [([before], [after])]:
            return before + 1 == after
        case [(before, after)]:
            return before < after
    return False


def _changed_numbers(old: str, new: str) -> list[tuple[list[int], list[int]]]:
    """Each number or date that differs, if all are in one name and nothing else differs."""
    names = zip_longest(_NAME.findall(old), _NAME.findall(new), fillvalue="")
    if len(changed := [pair for pair in names if pair[0] != pair[1]]) != 1:
        return []
    before, after = map(_NUMBER.split, changed[0])
    if before[::2] != after[::2]:
        return []
    pairs = zip(before[1::2], after[1::2], strict=True)
    return [(_parts(was), _parts(now)) for was, now in pairs if was != now]


def _parts(number: str) -> list[int]:
    return list(map(int, re.findall("[0-9]+", number)))


def backdated(paths: Sequence[str], stored_at: dict[str, datetime]) -> dict[str, datetime]:
    """Times for the unstored files that predate a stored one, such as those of pruned runs.

    In a fresh copy of the folder every file is new, and only their names can show their order.
    """
    times: dict[str, datetime] = {}
    following, next_path, is_fresh_copy = None, "", False
    for path in map(os.path.abspath, reversed(paths)):
        with suppress(OSError):  # reading the file reports it
            written = os.path.getmtime(path)
            if path in stored_at:
                following, next_path = stored_at[path], path
                is_fresh_copy = written > following.timestamp()
            elif following:
                was_written_earlier = written < following.timestamp()
                if _is_next(next_path, path) if is_fresh_copy else was_written_earlier:
                    following = times[path] = following - timedelta(microseconds=1)
                    next_path = path
    return times
