"""What the commands print. Results go to standard output, and progress to standard error."""

import logging
import math
import re
import sys
from collections.abc import Sequence

MOST_ROWS = 60
A_NUMBER = re.compile(r"[-+.\de]+")  # or the dash that stands for none


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def print_line(line: str) -> None:
    """What the terminal's encoding lacks, such as ε, is escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    print(plain(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def plain(text: str) -> str:
    """A column's name must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


class PlainFormatter(logging.Formatter):
    """No text can pass for an entry of the log: a message is one line, and the lines of a traceback are marked."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        message, *traceback = super().format(record).split("\n")
        return "\n".join([message, *(f"  | {plain(line)}" for line in traceback)])


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], rest: str = "") -> None:
    """Numbers stand to the right. `rest` says where to find the rows that are left out."""
    lines = [list(header)] + [[_cell(value) for value in row] for row in rows[:MOST_ROWS]]
    for index in range(len(header)):
        width = max(len(line[index]) for line in lines)
        is_number = index > 0 and all(map(A_NUMBER.fullmatch, (line[index] for line in lines[1:])))
        for line in lines:
            line[index] = line[index].rjust(width) if is_number else line[index].ljust(width)
    for line in lines:
        print_line("  ".join(line).rstrip())
    if len(rows) > MOST_ROWS:
        print(f"... and {len(rows) - MOST_ROWS:,} more{rest}", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.9g}"
    return plain(str(value)) or "-"
