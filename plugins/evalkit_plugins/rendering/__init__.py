"""Writers of output formats. Each takes a small protocol, so that none depends on a feature."""
