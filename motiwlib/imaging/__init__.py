"""Pixels to nuclei and their object features."""
