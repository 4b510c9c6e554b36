"""The files of statistics packages: SPSS, Stata and SAS. They are held in memory."""

import io
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from securefedyj.infra.data.tables.cells import LARGEST_EXACT_INTEGER
from securefedyj.infra.data.tables.frame import PandasFrame
from securefedyj.infra.data.tables.limits import MOST_HELD_BYTES, MOST_STATISTICS_CELLS
from securefedyj.infra.data.tables.options import ReadOptions
from securefedyj.infra.storage.sources import Source
from securefedyj_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

TRANSPORT_RECORD_BYTES = 80


@dataclass(frozen=True)
class Package:
    name: str
    reader: str  # The function of pyreadstat.
    magic: bytes  # A pattern for the file's first bytes.


SAS_TRANSPORT = Package("SAS transport", "read_xport", rb"HEADER RECORD\*{7}LIB")
SPSS_PORTABLE = Package("SPSS portable", "read_por", rb".{40}ASCII SPSS PORT FILE")
PACKAGES = [
    Package("SPSS", "read_sav", rb"\$FL[23]@"),
    SPSS_PORTABLE,
    # Before Stata 13, a file starts with its release (104 to 115), its byte order and a 1.
    Package("Stata", "read_dta", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    Package("SAS", "read_sas7bdat", rb"\x00{12}\xc2\xea\x81\x60"),
    SAS_TRANSPORT,
]


def package_of(head: bytes) -> Package | None:
    return next((package for package in PACKAGES if re.match(package.magic, head, re.DOTALL)), None)


def open_package_file(source: Source, package: Package, options: ReadOptions) -> PandasFrame:
    """Values keep their codes, not their labels. What the file declares missing, such as 99 or .a, is missing."""
    with source.open() as file:
        size = file.seek(0, io.SEEK_END)
        if size > MOST_HELD_BYTES:
            raise _too_large(package, f"{MOST_HELD_BYTES >> 30} GB")
        if package is SAS_TRANSPORT and size % TRANSPORT_RECORD_BYTES:  # It states no count of rows to check.
            raise _damaged(package, "it ends inside a record", options)
        _, description = _read(file, package, options, metadataonly=True)
        most_rows = MOST_STATISTICS_CELLS // max(1, description.number_columns)
        stated_rows = description.number_rows or 0
        if stated_rows <= most_rows:
            frame, description = _read(file, package, options, row_limit=0 if stated_rows else most_rows + 1)
        if stated_rows > most_rows or len(frame) > most_rows:
            raise _too_large(package, f"{MOST_STATISTICS_CELLS:,} cells")
    if len(frame) < stated_rows:
        raise _damaged(package, "rows are absent", options)
    opened = PandasFrame(_in_stored_types(frame, description.readstat_variable_types))
    for position, name in enumerate(frame.columns):
        opened.header.descriptions[position] = description.column_names_to_labels.get(name) or ""
        labels = description.variable_value_labels.get(name, {})
        opened.header.value_labels[position] = {_code_text(code): label for code, label in labels.items()}
    return opened


def _code_text(code: float | str) -> str:
    return str(int(code)) if isinstance(code, float) and code.is_integer() else str(code).strip()


def _read(file: BinaryIO, package: Package, options: ReadOptions, **arguments: Any) -> tuple["pd.DataFrame", Any]:
    import pyreadstat

    if options.encoding and package is not SPSS_PORTABLE:
        arguments["encoding"] = options.encoding
    file.seek(0)
    try:
        return getattr(pyreadstat, package.reader)(file, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise _damaged(package, str(error), options) from None


def _in_stored_types(frame: "pd.DataFrame", stored_types: dict[str, str]) -> "pd.DataFrame":
    """pyreadstat gives float64. An id must pass through with its digits, and -99.9 is another marker in float32."""
    types = {}
    for name, column in frame.items():
        if column.dtype == np.float64:
            values = column.dropna().to_numpy()
            if ((values == np.floor(values)) & (np.abs(values) <= LARGEST_EXACT_INTEGER)).all():
                types[name] = "Int64"
            elif stored_types.get(name) == "float":
                types[name] = "float32"
    return frame.astype(types)


def _damaged(package: Package, detail: str, options: ReadOptions) -> InputError:
    fix = options.advice("encoding", "NAME")
    return InputError(
        f"The {package.name} file is cut off or damaged. Export it again. Does it misstate its encoding? {fix}", detail
    )


def _too_large(package: Package, limit: str) -> InputError:
    return InputError(f"The {package.name} file is beyond the limit of {limit}. Export it as CSV or Parquet.")
