"""Baselines, comparisons and the gate.

Each side is reduced to `evidence`, from runs or from a baseline file. Then come `pairing`,
the judging of `cells`, the `deltas` of each system, and the `verdict`.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
