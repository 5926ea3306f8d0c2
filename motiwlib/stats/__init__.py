"""Features to hits, and features to an ontology."""
