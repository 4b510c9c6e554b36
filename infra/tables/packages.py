"""The files of statistics packages: SPSS, Stata and SAS. They are held in memory."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from securefedyj.infra.storage.folders import Source
from securefedyj.infra.tables.chunks import MOST_HELD_BYTES, MOST_STATISTICS_CELLS, is_whole
from securefedyj.infra.tables.frame import Frame
from securefedyj.infra.tables.lines import Decoder
from securefedyj.infra.tables.options import ReadOptions
from securefedyj_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

TRANSPORT_RECORD_BYTES = 80


# What a number counts and means, by the pattern of its display format. The first pattern that fits decides.
SPSS_TIMES = {
    "seconds as moment": "DATETIME|YMDHMS",
    "seconds as date": "[AEJS]?DATE|QYR|MOYR|WKYR",
    "seconds as duration": "[DM]?TIME",
}
STATA_TIMES = {"milliseconds as duration": "%-?tc[Hh]", "milliseconds as moment": "%-?tc", "days as date": "%-?t?d"}
SAS_TIMES = {
    "seconds as moment": "DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601D[TNZ]",
    "seconds as duration": "TIME|HHMM|MMSS|TOD|(E|B|IS)8601TM",
    "days as date": "DATE|(WEEK|WORD)DAT|MMDDYY|DDMMYY|YYMMDD|MONYY|(E|B|IS)8601DA",
}


@dataclass(frozen=True)
class Package:
    name: str
    reader: str  # The function of pyreadstat.
    magic: bytes  # A pattern for the file's first bytes.
    times: dict[str, str]
    epoch: str = "1960-01-01"
    states_encoding: bool = True  # Stata writes UTF-8 since its release 14, and before that any code page.

    def time_unit(self, display: str) -> str | None:
        return next((unit for unit, pattern in self.times.items() if re.match(pattern, display, re.I)), None)


SAS_TRANSPORT = Package("SAS transport", "read_xport", rb"HEADER RECORD\*{7}LIB", SAS_TIMES, states_encoding=False)
SPSS_PORTABLE = Package("SPSS portable", "read_por", rb".{40}ASCII SPSS PORT FILE", SPSS_TIMES, "1582-10-14")
PACKAGES = [
    Package("SPSS", "read_sav", rb"\$FL[23]@", SPSS_TIMES, "1582-10-14"),
    SPSS_PORTABLE,
    # Before Stata 13, a file starts with its release (104 to 115), its byte order and a 1.
    Package("Stata", "read_dta", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", STATA_TIMES, states_encoding=False),
    Package("SAS", "read_sas7bdat", rb"\x00{12}\xc2\xea\x81\x60", SAS_TIMES),
    SAS_TRANSPORT,
]


def package_of(head: bytes) -> Package | None:
    return next((package for package in PACKAGES if re.match(package.magic, head, re.DOTALL)), None)


def open_package_file(source: Source, package: Package, options: ReadOptions) -> Frame:
    """Values keep their codes, not their labels. What the file declares missing, such as 99 or .a, is missing."""
    import pandas as pd

    with source.open() as file:
        size = file.seek(0, io.SEEK_END)
        if size > MOST_HELD_BYTES:
            raise _too_large(package, f"{MOST_HELD_BYTES >> 30} GB")
        if package is SAS_TRANSPORT and size % TRANSPORT_RECORD_BYTES:  # It states no count of rows to check.
            raise _damaged(package, "it ends inside a record")
        is_undecoded = package is not SPSS_PORTABLE and (not package.states_encoding or options.encoding is not None)
        frame, described = _read(file, package, is_undecoded, options)
    labels = [described.column_names_to_labels.get(name) or "" for name in frame]
    value_labels = [described.variable_value_labels.get(name, {}) for name in frame]
    texts = [*frame, *labels, *(text for each in value_labels for pair in each.items() for text in pair)]
    strings = {name for name in frame if described.readstat_variable_types[name] == "string"}
    texts += [text for name in strings for text in frame[name].unique()]
    decoded = _decoded(texts, options) if is_undecoded else {}

    columns = {}
    for name, column in frame.items():
        if name not in strings:
            stored_type, display = described.readstat_variable_types[name], described.original_variable_types[name]
            columns[name] = _as_stored(column, stored_type, package.time_unit(display or ""), package.epoch)
        else:
            columns[name] = column.map(lambda text: decoded.get(text, text)) if decoded else column
    opened = Frame(pd.DataFrame(columns).rename(columns=decoded))
    for position, (label, own) in enumerate(zip(labels, value_labels, strict=True)):
        opened.header.descriptions[position] = decoded.get(label, label)
        opened.header.value_labels[position] = {
            str(decoded.get(code, code)).strip().removesuffix(".0"): decoded.get(text, text)
            for code, text in own.items()
        }
    return opened


def _read(file: BinaryIO, package: Package, is_undecoded: bool, options: ReadOptions) -> tuple["pd.DataFrame", Any]:
    import pyreadstat

    # Latin-1 gives one character for each byte.
    arguments = {"encoding": "ISO-8859-1"} if is_undecoded else {}
    read = partial(getattr(pyreadstat, package.reader), disable_datetime_conversion=True, **arguments)
    try:
        file.seek(0)
        _, described = read(file, metadataonly=True)
        most_rows = MOST_STATISTICS_CELLS // max(1, described.number_columns)
        stated_rows = described.number_rows or 0
        if stated_rows <= most_rows:
            file.seek(0)
            frame, described = read(file, row_limit=0 if stated_rows else most_rows + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            message = f"The {package.name} file misstates its encoding. {options.advice('encoding', 'NAME')}"
            raise InputError(message, str(error)) from None
        raise _damaged(package, str(error)) from None
    if stated_rows > most_rows or len(frame) > most_rows:
        raise _too_large(package, f"{MOST_STATISTICS_CELLS:,} cells")
    if len(frame) < stated_rows:
        raise _damaged(package, "rows are absent")
    return frame, described


def _decoded(texts: Sequence[object], options: ReadOptions) -> dict[object, str]:
    """What each text that was read as Latin-1 says, if its bytes are decoded as those of a text file are."""
    undecoded = list(dict.fromkeys(text for text in texts if isinstance(text, str) and not text.isascii()))
    separator = "\n\0\n"  # The library ends a string at a zero byte, so none holds one.
    joined = Decoder(options).to_utf8(separator.join(undecoded).encode("latin-1")).decode()
    return dict(zip(undecoded, joined.split(separator), strict=True)) if undecoded else {}


def _as_stored(column: "pd.Series", stored_type: str, time_unit: str | None, epoch: str) -> Any:
    """pyreadstat gives float64. An id must pass through with its digits, and -99.9 is another marker in float32."""
    values = column.to_numpy(np.float64, na_value=np.nan)
    if time_unit is not None:
        return column.astype(object).map(lambda value: _as_time(value, time_unit, epoch), na_action="ignore")
    if (np.isnan(values) | is_whole(values)).all():
        return column.astype("Int64")
    return values.astype(np.float32) if stored_type == "float" else values


def _as_time(value: float, time_unit: str, epoch: str) -> object:
    """A duration is text that does not wrap at 24 hours. What no calendar holds keeps its number."""
    unit, _, meaning = time_unit.partition(" as ")
    try:
        elapsed = timedelta(**{unit: value})
        if meaning == "duration":
            hours, rest = divmod(abs(elapsed), timedelta(hours=1))
            return f"{'-' * (value < 0)}{hours:02}:{str(rest).partition(':')[2]}"
        moment = datetime.fromisoformat(epoch) + elapsed
    except OverflowError:
        return f"{value:.15g} {unit}"
    return moment.date() if meaning == "date" else moment


def _damaged(package: Package, detail: str) -> InputError:
    return InputError(f"The {package.name} file is cut off or damaged. Export it again.", detail)


def _too_large(package: Package, limit: str) -> InputError:
    return InputError(f"The {package.name} file is beyond the limit of {limit}. Export it as CSV or Parquet.")
