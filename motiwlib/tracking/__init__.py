"""Nuclei to tracks."""
