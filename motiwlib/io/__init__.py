"""Files to and from tracks, movies and layouts, one module per format."""
