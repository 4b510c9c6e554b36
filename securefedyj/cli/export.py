"""securefedyj export"""

import sys
from argparse import Namespace

from securefedyj.cli.console import say
from securefedyj.cli.local_files import refuse_to_replace
from securefedyj.infra.storage.files import write_whole
from securefedyj.parameters import Parameters
from securefedyj_core.errors import InputError, listed


def export(arguments: Namespace) -> None:
    parameters = Parameters.load(arguments.params)
    if arguments.to == "onnx":
        for_sql = arguments.table, arguments.schema, arguments.keep, arguments.columns, arguments.dialect
        if arguments.out is None or any(for_sql):
            raise InputError("--to onnx takes --out FILE, and none of --table, --schema, --keep, --columns, --dialect.")
        exported = parameters.to_onnx().SerializeToString()
    else:
        if arguments.table is None:
            raise InputError("--to sql takes --table NAME, the table with the raw columns.")
        exported = parameters.to_sql(
            arguments.table,
            schema=arguments.schema,
            keep=arguments.keep or (),
            columns=arguments.columns,
            dialect=arguments.dialect,
        ).encode()
        if arguments.columns is None and arguments.dialect != "duckdb":
            _say_what_is_case_sensitive(parameters)
    if arguments.out is None:
        sys.stdout.buffer.write(exported)
        return
    refuse_to_replace(arguments.out, [arguments.params])
    write_whole(arguments.out, exported)
    say(f"Wrote {arguments.out}, with {len(parameters.feature_names):,} features.")


def _say_what_is_case_sensitive(parameters: Parameters) -> None:
    if names := [name for name in parameters.column_names if name != name.lower()]:
        say(
            f"note: {listed('column', names, most=3)}: PostgreSQL stores an unquoted name in lower case, and the query "
            "then does not find it. For such a table, give its own names with --columns."
        )
