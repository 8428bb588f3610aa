"""Writers of output formats. They know no feature: each takes a small protocol."""
