"""Files to and from tracks, movies and layouts.

`read`, `write`, `layout` and `feature_table` are the entry points, and each track format has a module beside
them. A track reader returns a `Reading` for `Tracks.from_reading`, and `movie` reads pixels.
"""
