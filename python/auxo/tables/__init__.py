"""Tables in and out: the one reader behind every command, and the one CSV writer."""

from auxo.tables.read import read_table
from auxo.tables.table import Table
from auxo.tables.write import write_csv

__all__ = ["Table", "read_table", "write_csv"]
