"""`file://` vars, named so that they are the same in any checkout folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from os.path import commonprefix
from typing import Any

FILE_PREFIX = "file://"


class FileNames:
    """Shortens each file's path to its base name, plus the folders that tell it from namesakes."""

    def __init__(self, value: Any = None) -> None:
        self._paths: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
        self.add(value)

    def add(self, value: Any) -> None:
        for path in _paths_in(value):
            self._paths[path[-1]].add(path)

    def shortened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.shortened(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.shortened(item) for item in value]
        if path := next(_paths_in(value), None):
            return FILE_PREFIX + "/".join(path[self._shared_folders[path[-1]] :])
        return value

    @cached_property
    def _shared_folders(self) -> dict[str, int]:
        return {
            name: len(commonprefix([path[:-1] for path in paths]))
            for name, paths in self._paths.items()
        }


def _paths_in(value: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)
    elif isinstance(value, str) and value.startswith(FILE_PREFIX):
        yield tuple(re.split(r"[/\\]", value.removeprefix(FILE_PREFIX)))
