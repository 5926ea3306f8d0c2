"""Runs the stages over many movies: find, track, describe, call and cluster, with a cache."""
