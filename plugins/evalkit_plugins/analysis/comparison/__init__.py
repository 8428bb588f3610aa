"""Baselines, comparisons and the gate.

`api` has the one-call functions, and `steps` the order of the work: each side becomes `evidence`,
its systems and cases are put in `pairs`, and their figures in a `grid`. The `judgement` runs the
statistics of `inference` on each of the `measures`. What got worse gives the `verdict`, what went
missing the `gaps`. `headline`, `outline` and `junit_suites` put the `result` into words.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
