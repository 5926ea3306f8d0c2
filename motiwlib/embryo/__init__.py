"""A 3D movie to a named lineage."""
