"""Files to and from tracks, movies and layouts.

`read`, `write`, `layout` and `feature_table` are the entry points, and each track format has a module beside
them. `tables` parses every table, `spots` links and repairs what a track reader found, and `movie` reads pixels.
"""
