"""Whether an eval set can tell systems apart.

The runs' `systems` are joined, and their results laid out as a `grid` of cases by systems. A
`model` of it gives the reliability and the ranking; then come each case's `discrimination`, the
`duplicates`, the `reduction`, and the `caveats`.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
