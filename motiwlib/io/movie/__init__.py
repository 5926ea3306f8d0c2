"""Find, read and write movies. Each format has a module, which opens it as a `Stack`."""

from motiwlib.io.movie.paths import find_movies, movie_files
from motiwlib.io.movie.read import is_label_movie, read_movie
from motiwlib.io.movie.write import write_movie

__all__ = ["find_movies", "is_label_movie", "movie_files", "read_movie", "write_movie"]
