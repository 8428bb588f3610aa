"""Finds the items that share the rarest keys with another, in time that does not grow with them."""

from collections import defaultdict
from collections.abc import Iterable


class Index:
    def __init__(self, items: Iterable[Iterable[int]]) -> None:
        self._holders: defaultdict[int, list[int]] = defaultdict(list)
        for number, keys in enumerate(items):
            for key in keys:
                self._holders[key].append(number)

    def holders(self, keys: Iterable[int]) -> list[list[int]]:
        """The numbers of the items that have each key, for the rarest key first."""
        return sorted(filter(None, map(self._holders.get, keys)), key=len)
