"""From a text file's bytes, gzipped or not and in any encoding, to blocks of whole lines in UTF-8."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator

from securefedyj.infra.storage.folders import Source
from securefedyj.infra.tables.chunks import LONGEST_ROW_BYTES, MOST_COLUMNS, check_width
from securefedyj.infra.tables.dialect import DELIMITERS
from securefedyj.infra.tables.options import ReadOptions
from securefedyj_core.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
HEAD_BYTES = 4096
WESTERN = "cp1252"
# The symbols of units, and the apostrophe, stand in Western tables that have no accent, and show no language.
SYMBOLS = re.compile(rb"(?<![\x80-\xff])(?:[\xa0\xb0-\xb2\xb5]|\xb3(?![a-z])|\x92(?=s\b))(?![\x80-\xff])")
NON_ASCII_CELL = re.compile(rb'(?<![^\t\r\n,;"])[^\t\r\n,;"\x80-\xff]*+[\x80-\xff][^\t\r\n,;"]*+')
RECORD = re.compile(rb"(?:^|[\r\n])[ \t,;|]*+(?:[^#\s]|#\d|#N/A)")
MOST_EMPTY_LINES = 4_000_000  # In a row. A spreadsheet can leave a million below a table.
DOS_END_OF_FILE = b"\x1a"
CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19]")
# Random bytes are 8% control characters. Text holds a stray one at most, such as the padding of a fixed-width field.
CONTROL_SHARE_OF_BINARY = 0.04
OTHER_FORMATS = {
    "a PDF document": rb"%PDF-",
    "JSON": rb'\s*(\{\s*["}]|\[\s*[\[\]{"]|\[[-\d.,\s]+\]\s*\Z)',
    "HTML or XML": rb"(?i)\s*<(!|\?xml|html|head|body|table|div)",
}
SAVE_AS_TABLE = "Save the table as CSV, Parquet or .xlsx."


class Decoder:
    """Gives the successive pieces of one file in UTF-8. Only whole characters may be passed."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._encoding = options.encoding if options.encoding and not _is_wide(options.encoding) else None

    def to_utf8(self, data: bytes) -> bytes:
        """Valid UTF-8 stays so under any stated encoding, which may be meant for another center."""
        if data.isascii() and not (self._encoding or "").startswith("iso2022"):
            return data
        if not data.isascii() and _is_utf8(data):
            return data
        try:
            if self._encoding is None and self._shows_western_language(data):
                self._encoding = WESTERN
            return data.decode(self._encoding or WESTERN).encode()
        except UnicodeError as error:
            raise _wrong_encoding(self._options, error) from None

    def _shows_western_language(self, data: bytes) -> bool:
        """Refuses another language's text: a table has too few words to be sure of its code page."""
        import chardet

        cells = dict.fromkeys(NON_ASCII_CELL.findall(data))
        words = b" ".join(cell for cell in cells if not SYMBOLS.sub(b"", cell).isascii())
        likeliest = (chardet.detect(words)["encoding"] or "utf-8").lower()
        if words.decode(likeliest, "replace") != words.decode(WESTERN, "replace"):
            raise InputError(
                f"The text is not UTF-8, and its encoding is not certain: it looks like {likeliest}, and that of "
                f"Western Europe is {WESTERN}. Save it as UTF-8, or name it. {self._options.advice('encoding', 'NAME')}"
            )
        if any(map(_is_utf8, cells)):
            raise InputError("The text mixes UTF-8 with another encoding, or is damaged. Save all of it as UTF-8.")
        return bool(words)


def line_blocks(source: Source, options: ReadOptions, size: int) -> Iterator[bytes]:
    """Blocks of about `size` bytes, each ending with a line end. The first accent may come after a million rows."""
    decoder = Decoder(options)
    empty_lines = 0
    try:
        for block in _whole_lines(_pieces(source, options.encoding, size)):
            empty_lines = 0 if RECORD.search(block) else empty_lines + max(block.count(b"\n"), block.count(b"\r"))
            if empty_lines > MOST_EMPTY_LINES:
                limit = f"more than {MOST_EMPTY_LINES:,} empty or # lines in a row, which is the limit"
                raise InputError(f"The file has {limit}. Export the table without them.")
            yield decoder.to_utf8(block)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError("The gzip file is cut off or damaged. Copy or export it again.", str(error)) from None
    except UnicodeError as error:
        raise _wrong_encoding(options, error) from None


def _is_utf8(data: bytes) -> bool:
    return len(data.decode(errors="ignore").encode()) == len(data)


def _is_wide(encoding: str) -> bool:
    return encoding.lower().startswith(("utf-16", "utf-32"))


def _wrong_encoding(options: ReadOptions, error: UnicodeError) -> InputError:
    message = f"The text is cut off, or its encoding is not the expected one. {options.advice('encoding', 'NAME')}"
    return InputError(message, str(error))


def _pieces(source: Source, encoding: str | None, size: int) -> Iterator[bytes]:
    """The file's content, with one byte for each delimiter and line end."""
    with source.open() as file:
        is_gzip = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
        file.seek(0)
        stream = gzip.GzipFile(fileobj=file, mode="rb") if is_gzip else file
        head = stream.read(HEAD_BYTES)
        decoder = None
        if b"\0" in head:  # As every ASCII character of UTF-16 and UTF-32 has.
            import chardet

            if not _is_wide(encoding or ""):
                encoding = chardet.detect(head[: len(head) // 4 * 4])["encoding"]
            if encoding and _is_wide(encoding):
                decoder = codecs.getincrementaldecoder(encoding)()

        def transcoded(data: bytes) -> bytes:
            return decoder.decode(data, final=not data).encode() if decoder else data

        head = transcoded(head).removeprefix(codecs.BOM_UTF8)
        _refuse_other_formats(head)
        yield head + transcoded(stream.read(size))
        while data := stream.read(size):
            yield transcoded(data)
        yield transcoded(b"")


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    for piece in pieces:
        # A "\r" at the very end may be half of a "\r\n".
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1
        if end:
            yield bytes(unfinished) + piece[:end]
            unfinished.clear()
        checked = len(unfinished)
        unfinished += piece[end:]
        if len(unfinished).bit_length() > checked.bit_length():  # Each time that it doubles.
            _refuse_too_many_cells(unfinished)
        if len(unfinished) > LONGEST_ROW_BYTES:
            limit = f"a line is longer than {LONGEST_ROW_BYTES >> 20} MB, which is the limit"
            raise InputError(f"The file is not a table, or is not divided into lines: {limit}. {SAVE_AS_TABLE}")
    if last := bytes(unfinished).rstrip(DOS_END_OF_FILE):
        yield last + b"\n"


def _refuse_too_many_cells(line: bytearray) -> None:
    counts = [line.count(delimiter.encode()) for delimiter in DELIMITERS if delimiter != " "]
    if line.count(b" ") > MOST_COLUMNS:  # Several in a row are one delimiter.
        counts.append(len(bytes(line).split(maxsplit=MOST_COLUMNS)))
    check_width(max(counts))


def _refuse_other_formats(head: bytes) -> None:
    for name, pattern in OTHER_FORMATS.items():
        if re.match(pattern, head):
            raise InputError(f"The file is {name}, not a table. {SAVE_AS_TABLE}")
    if len(CONTROL_CHARACTER.findall(head)) > CONTROL_SHARE_OF_BINARY * len(head):
        raise InputError(f"The file is not a table in a known format or encoding. {SAVE_AS_TABLE}")
