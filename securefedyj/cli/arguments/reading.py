"""The flags for reading a table."""

from argparse import ArgumentParser

from securefedyj.cli.arguments.building import names


def add_reading(command: ArgumentParser) -> None:
    group = command.add_argument_group("reading tables", "Needed only where a file is ambiguous.")
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="[COLUMN=]MARKER",
        help="a further marker for missing values, as in --missing=-200 or --missing chol=0; can be repeated",
    )
    group.add_argument("--rename", action="append", default=[], metavar="OLD=NEW", help="can be repeated")
    group.add_argument(
        "--factor",
        action="append",
        default=[],
        metavar="[CENTER:]COLUMN=NUMBER",
        help="converts a column's unit, as in --factor chol=38.67; can be repeated",
    )
    group.add_argument(
        "--accept",
        type=names,
        action="extend",
        default=[],
        metavar="[CENTER:]COLUMN",
        help='these values are as they should be, so do not stop for them; or "all"',
    )
    group.add_argument(
        "--censored", choices=["limit", "half", "missing"], help="what a result such as <0.1 means: 0.1, 0.05 or none"
    )
    group.add_argument("--strip-flags", action="store_true", help="read a result such as 12.1 H as 12.1")
    group.add_argument("--delimiter", help='the character between cells, or "tab" or "space"')
    group.add_argument("--decimal", metavar="MARK", help='"." or ","')
    group.add_argument("--thousands", metavar="MARK", help='the thousands separator, or "none"')
    group.add_argument("--encoding", help="such as utf-8 or cp1250")
    group.add_argument("--header", metavar="LINE", help='the line of the column names, from 1, or "none"')
    group.add_argument("--names", type=names, metavar="A,B", help="the column names of a file without a header")
    group.add_argument("--skip-first", metavar="ROWS", help="leave out so many rows below the header, such as units")
    group.add_argument(
        "--skip-last", metavar="ROWS", help='leave out so many closing rows, or "summaries" (totals, means) or "none"'
    )
    group.add_argument(
        "--drop", type=names, action="extend", default=[], metavar="A,B", help="leave out these columns of the file"
    )
    group.add_argument("--sheet", help="a workbook's sheet, by name or position")
    group.add_argument("--transposed", action="store_true", help="rows are variables, and columns are samples")
