"""One HTML page of bounded size, with its style, script and data inside it."""

import os
from typing import Protocol

from attrs import field, frozen

from evalkit_plugins.rendering.files import write_whole

MOST_BYTES = 14_000_000


@frozen
class Page:
    html: bytes = field(repr=False)
    left_out: list[str]
    """Notes on what did not fit, which the page shows too."""

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page, replacing `path` in one step."""
        write_whole(path, self.html)


class HasPage(Protocol):
    def page(self, most_bytes: int) -> Page: ...


def to_page(report: HasPage, most_bytes: int = MOST_BYTES) -> Page:
    """Render a report as a page. The report must still be open."""
    return report.page(most_bytes)
