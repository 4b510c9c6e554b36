"""securefedyj apply"""

from argparse import Namespace
from functools import partial
from pathlib import Path

from securefedyj.cli.console import say
from securefedyj.cli.local_files import read_options, refuse_to_replace, with_flags
from securefedyj.infra.data.checking import not_accepted, refuse_unlike_the_fit
from securefedyj.infra.data.passes import adapted
from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.data.writing import Format, WriteOptions, Written, report_page, write_features, write_inverse
from securefedyj.infra.storage.files import whole_file, write_whole
from securefedyj.infra.tables import Table, local_sources, open_table, table_stem
from securefedyj.parameters import Parameters, fitted_recipe
from securefedyj_core.errors import SecureFedYJError
from securefedyj_core.recipe.fitted import FittedRecipe

BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}
NOT_WRITTEN = {".xlsx", ".tsv", ".gz"}


def apply(arguments: Namespace) -> None:
    fitted = fitted_recipe(Parameters.load(arguments.params))
    options = read_options(arguments)
    try:
        sources = local_sources(arguments.file)
        _check_outputs(arguments)
        if arguments.inverse:  # a feature can have the value of a marker
            table = open_table(sources, options)
        else:
            table = open_with_markers(partial(open_table, sources), options, fitted)
        written = _write(table, adapted(fitted, table) if arguments.adapt else fitted, arguments)
    except SecureFedYJError as error:  # the file is the user's own, and nobody else hears this
        detail = f" ({' '.join(error.detail.split())})" if error.detail else ""
        raise SecureFedYJError(f"{arguments.file}: {with_flags(error, center='')}{detail}") from None
    for note in table.warnings:
        say(f"note: {note}")
    for warning in written.warnings:
        say(f"warning: {warning}")
    say(f"Wrote {' and '.join(str(path) for path in (arguments.out, arguments.report, arguments.adapt) if path)}.")


def _check_outputs(arguments: Namespace) -> None:
    out, report, inputs = arguments.out, arguments.report, [arguments.file, arguments.params]
    refuse_to_replace(out, inputs)
    if out.suffix.lower() in NOT_WRITTEN:
        raise SecureFedYJError(f"The output is CSV or Parquet, not {out.suffix}. End --out in .csv or .parquet.")
    if arguments.inverse and (report or arguments.adapt):
        raise SecureFedYJError("--report and --adapt take raw values on their way to features. Leave out --inverse.")
    written = [out]
    for flag, path in {"--report": report, "--adapt": arguments.adapt}.items():
        if path is None:
            continue
        try:
            refuse_to_replace(path, inputs)
        except SecureFedYJError:
            raise SecureFedYJError(f"{path} is a folder or an input. Choose another {flag}.") from None
        if path.resolve() in map(Path.resolve, written):
            raise SecureFedYJError(f"{path} is also the output. Choose another {flag}.")
        written.append(path)


def _write(table: Table, fitted: FittedRecipe, arguments: Namespace) -> Written:
    """If the rows contradict the fit, or the report cannot be written, the output is not written either."""
    like_the_input: Format = "parquet" if table.is_parquet else "csv"
    file_format = arguments.format or BY_SUFFIX.get(arguments.out.suffix.lower(), like_the_input)
    with whole_file(arguments.out) as sink:
        if arguments.inverse:
            return write_inverse(table, fitted, sink, file_format)
        options = WriteOptions(file_format, arguments.clip, report=arguments.report is not None)
        written = write_features(table, fitted, sink, options)
        refuse_unlike_the_fit({"": not_accepted(table, fitted, written.mismatches)})
        if arguments.report:
            name = arguments.file.name
            page = report_page(table_stem(name), fitted, written, dataset=name, warnings=table.warnings)
            write_whole(arguments.report, page)
        if arguments.adapt:
            Parameters(fitted).save(arguments.adapt)
        return written
