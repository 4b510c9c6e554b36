"""export"""

from pathlib import Path
from typing import Any

from securefedyj.cli.arguments.building import add_command, names


def add_commands(commands: Any) -> None:
    export = add_command(commands, "export", "export:export", "write stored parameters as an ONNX model or as SQL")
    export.add_argument("params", type=Path, metavar="PARAMS", help="a params.json")
    export.add_argument("--to", required=True, choices=["onnx", "sql"], help="SQL is for DuckDB and PostgreSQL")
    export.add_argument("--out", type=Path, metavar="FILE", help="default for SQL: standard output")
    export.add_argument("--table", metavar="NAME", help="for SQL: the table with the raw columns")
    export.add_argument("--schema", metavar="NAME", help="for SQL: that table's schema")
    export.add_argument(
        "--keep", type=names, action="extend", metavar="A,B", help="for SQL: also select these, such as an id"
    )
    export.add_argument(
        "--columns",
        type=names,
        action="extend",
        metavar="A,B",
        help="for SQL: the table's columns, where it spells them otherwise than the fit or lacks an optional one",
    )
    export.add_argument("--dialect", choices=["duckdb", "postgresql"], help="for SQL; default: both")
