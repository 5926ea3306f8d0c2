"""Baselines, scores against a truth, and the papers' tables."""
