"""The two sides of a comparison, each made from some runs or from a baseline."""
