"""Whether an eval set can tell systems apart.

`grid` lays the runs' results out as a table of cases by systems, and `model` fits it to give the
reliability and the ranking. `discrimination` finds inverted cases, `duplicates` repeated ones, and
`reduction` a smaller set. `caveats` lists what is missing or assumed, and `steps` runs them all.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
