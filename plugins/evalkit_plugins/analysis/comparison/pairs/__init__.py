"""Which systems and cases of the two sides are compared with each other."""
