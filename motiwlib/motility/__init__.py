"""Tracks to one row of features per trajectory."""
