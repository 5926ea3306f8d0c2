"""Features to kinds of movement."""
