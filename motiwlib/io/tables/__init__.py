"""Tables as people save them: bytes to sheets, sheets to columns, and the usual names of keys and units."""

from motiwlib.io.files import naming
from motiwlib.io.tables.parse import read_table

__all__ = ["naming", "read_table"]
