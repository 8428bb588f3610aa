"""The built-in plugins, and one call for each job: see the names in `__init__.pyi`.

The plugins use only evalkit's public API, as any other plugin does.
"""

import lazy_loader

# The names are imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
