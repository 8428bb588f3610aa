"""Questions about runs, with a folder for each feature.

Open a `Workspace` on a store, on plain files or on both, and hand it to the functions here.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
