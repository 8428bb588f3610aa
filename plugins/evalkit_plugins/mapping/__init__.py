"""Reads rows by a mapping: plain data that says where each field of a result is.

`paths` looks values up, `table` finds the rows, `convert` makes results of them, and `reader`
joins the three. Nothing here guesses what a name means; `readers.generic` does that.
"""
