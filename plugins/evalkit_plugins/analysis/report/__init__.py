"""A run as one HTML page: `contents` gathers the `records`, and `page` lays them out."""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
