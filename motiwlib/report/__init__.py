"""Parameter files to executed notebooks to HTML."""
