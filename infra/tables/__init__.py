"""Tables as people save them: read as numbers in bounded chunks, and written back transformed."""

from securefedyj.infra.storage.folders import LocalFile, Source, local_sources, table_stem
from securefedyj.infra.tables.notation import MISSING_MARKERS
from securefedyj.infra.tables.opening import open_frame, open_table, read_output
from securefedyj.infra.tables.options import ReadOptions
from securefedyj.infra.tables.table import Table
from securefedyj.infra.tables.writers import Computed, Passed, csv_bytes

__all__ = [
    "MISSING_MARKERS",
    "Computed",
    "LocalFile",
    "Passed",
    "ReadOptions",
    "Source",
    "Table",
    "csv_bytes",
    "local_sources",
    "open_frame",
    "open_table",
    "read_output",
    "table_stem",
]
