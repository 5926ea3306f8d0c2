"""Features to hits: which conditions changed how cells move? `model` states the statistics."""
