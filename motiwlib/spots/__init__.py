"""The one normaliser: a reader fills in a `Reading`, and `assemble` makes the tables of `Tracks` of it."""
