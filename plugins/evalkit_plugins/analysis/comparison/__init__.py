"""Baselines, comparisons and the gate.

`api` has the one-call functions, and `steps` the order of the work: each side becomes `evidence`,
its systems and cases are put in `pairs`, the `cells` are judged, and the `deltas` of each system
lead to the `verdict`. `outline` and `junit_suites` put the `result` into words.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
