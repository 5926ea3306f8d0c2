"""What every track format shares: a reader fills in a `Reading`, and `assemble` makes `Tracks` of it."""
