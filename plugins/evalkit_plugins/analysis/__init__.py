"""Questions about runs, with a folder for each feature.

Each feature's `api` has its one-call function. The names here are the layer below those: open a
`Workspace` on a store, on files or on both, and ask it as many questions as you like.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
