"""Tables as people save them: bytes to sheets, sheets to columns, and the usual names of keys and units."""

from motiwlib.files import in_file
from motiwlib.tables.parse import read_table

__all__ = ["in_file", "read_table"]
