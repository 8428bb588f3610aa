"""A report as one HTML page. Python chooses the words and figures, and `assets/` draws them."""

from evalkit_plugins.rendering.report.page import Page, to_page

__all__ = ["Page", "to_page"]
