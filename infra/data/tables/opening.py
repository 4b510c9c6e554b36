"""From files or a frame to a `Table`: each file's format, where its records end, and the kind of each column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from securefedyj.infra.data.tables.chunks import LARGEST_EXACT_INTEGER, MOST_COLUMNS, Cells, too_many_columns
from securefedyj.infra.data.tables.frame import (
    Frame,
    TypedFile,
    common_type,
    describe_type,
    is_number,
    is_string,
    with_decimal_comma,
)
from securefedyj.infra.data.tables.header import NO_ROWS, Header
from securefedyj.infra.data.tables.infer_types import NUMERIC, CellSurvey, Classifier, Verdict, like_dates
from securefedyj.infra.data.tables.last_rows import Closing, LastRows, find_summary_rows
from securefedyj.infra.data.tables.notation import Form, Notation
from securefedyj.infra.data.tables.options import (
    NameLookup,
    ReadOptions,
    factors_for,
    first_repeated,
    kept_positions,
    markers_for,
    renamed,
    unique_names,
)
from securefedyj.infra.data.tables.packages import open_package_file, package_of
from securefedyj.infra.data.tables.parquet import PARQUET_MAGIC, ParquetFile, open_parquet, pandas_metadata
from securefedyj.infra.data.tables.table import File, Part, Table
from securefedyj.infra.data.tables.text import open_text
from securefedyj.infra.data.tables.transposing import transpose
from securefedyj.infra.data.tables.workbook import WORKBOOK_MAGIC, open_workbook
from securefedyj.infra.storage.sources import Source, partition_keys
from securefedyj_core.errors import InputError, listed

if TYPE_CHECKING:
    import pandas as pd

NO_OPTIONS = ReadOptions()
NO_ARGUMENT = NO_OPTIONS.set_in("python")
MAGIC_BYTES = 512
AS_WRITTEN = ReadOptions(
    delimiter=",", decimal=".", thousands="", encoding="utf-8", header=1, skip_first=0, skip_last="none"
)

UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
PARTITION_KEY = Verdict("text", "it is a partition key")


def open_table(sources: Sequence[Source], options: ReadOptions = NO_OPTIONS) -> Table:
    """Opens one file, or several with the same columns, and settles the kind of each column."""
    if not sources:
        raise InputError("The dataset has no data file. Check its location.")
    parts = [_open_part(source, options) for source in sources]
    _require_same_columns(parts)
    typed_files = [part.file for part in parts if isinstance(part.file, TypedFile)]
    if not typed_files:
        return text_table(parts, options)
    if len(typed_files) < len(parts):
        raise InputError(
            "The dataset mixes Parquet, SPSS, Stata or SAS files with text or workbooks. Keep one format in it."
        )
    if not any(file.rows for file in typed_files) and not options.is_lenient:
        raise InputError(NO_ROWS)
    return typed_table(parts, options)


def open_frame(frame: object, options: ReadOptions = NO_ARGUMENT) -> Table:
    """Opens a pandas or polars DataFrame, or an Arrow table. It may have no rows, and its index is not a column.

    A column's name is its label as text, unchanged but for `rename`.
    """
    file = Frame(frame)
    names = file.header.names
    if (repeated := first_repeated(names)) is not None:
        raise InputError(f'two columns are named "{repeated}". Rename or drop one.')
    if options.transposed:
        raise InputError(f"A frame has one row per sample. Transpose it, and remove {options.spelling('transposed')}.")
    if len(names) > MOST_COLUMNS:
        raise too_many_columns()
    positions = kept_positions(names, options)
    return typed_table([Part(file, "the frame", positions, {})], options, is_frame=True)


def read_output(source: Source) -> "pd.DataFrame":
    """Reads a file that `Table.write` wrote. Floats come back exactly, and identifiers keep their digits."""
    part = replace(_open_part(source, AS_WRITTEN), keys={})
    if isinstance(part.file, ParquetFile):
        schema = part.file.schema
        data = pa.Table.from_batches(part.file.record_batches(range(len(schema))), schema)
    else:
        data = pa.Table.from_batches(text_table([part], AS_WRITTEN, keeps_blank_rows=True).stored_columns())
    frame = data.to_pandas()
    for name, column in zip(data.column_names, data.columns, strict=True):
        # pandas turns integers with gaps into floats, which would round a long identifier.
        has_gaps = column.null_count and column.type in (pa.int64(), pa.uint64())
        if has_gaps and name in frame and frame[name].abs().max() >= LARGEST_EXACT_INTEGER:
            frame[name] = _nullable_integers(column)
    return frame


def _nullable_integers(column: pa.ChunkedArray) -> "pd.api.extensions.ExtensionArray":
    import pandas as pd

    dtype = pd.UInt64Dtype() if column.type == pa.uint64() else pd.Int64Dtype()
    return column.to_pandas(types_mapper={column.type: dtype}.get).array


def _open_part(source: Source, options: ReadOptions) -> Part:
    file = _open_file(source, options)
    if options.transposed:
        file = _transposed(file, options)
    positions = kept_positions(unique_names(file.header.names), options)
    own_keys = partition_keys(source.name)
    key_names = renamed(unique_names(list(own_keys)), options)
    keys = {name: value for name, value in zip(key_names, own_keys.values(), strict=True) if name not in positions}
    return Part(file, source.name, positions, keys)


def _open_file(source: Source, options: ReadOptions) -> File:
    """The format follows from the first bytes."""
    with source.open() as stream:
        head = stream.read(MAGIC_BYTES)
    if head.startswith(PARQUET_MAGIC):
        return open_parquet(source)
    if head.startswith(WORKBOOK_MAGIC):
        return open_workbook(source, options)
    if package := package_of(head):
        return open_package_file(source, package, options)
    return open_text(source, options)


def _transposed(file: File, options: ReadOptions) -> File:
    header = file.header
    order = list(range(len(header.names)))
    if isinstance(file, ParquetFile):
        index = pandas_metadata(file.schema).get("index_columns", [])
        order.sort(key=lambda position: header.names[position] not in index)  # pandas stores its index last.
        names = [UNNAMED_INDEX.sub("", header.names[position]) for position in order]
        header = Header(names, 0, is_present=True)
    if isinstance(file, TypedFile) and options.declared_decimal == ",":
        blocks = (
            Cells.from_columns(list(map(with_decimal_comma, arrays)), rows) for arrays, rows in file.batches(order)
        )
        return transpose(header, blocks, file.point_is_usual, options)
    return transpose(header, file.cells(order), file.point_is_usual, options)


def _require_same_columns(parts: Sequence[Part]) -> None:
    first = parts[0]
    for part in parts[1:]:
        differing = (first.positions.keys() ^ part.positions.keys()) | (first.keys.keys() ^ part.keys.keys())
        if differing:
            columns = listed("column", sorted(differing))
            message = f"Some of the dataset's files have the {columns}, and others do not. Export them alike."
            raise InputError(message, f"{first.name} and {part.name} differ")


def text_table(parts: list[Part], options: ReadOptions, keeps_blank_rows: bool = False) -> Table:
    """A table whose cells are all text."""
    first = parts[0]
    header = first.file.header
    columns = list(first.positions)
    point_is_usual = all(part.file.point_is_usual for part in parts)
    survey, last_rows = _survey_with_last_rows(parts, columns, options)
    classifier = Classifier(survey, point_is_usual)
    closings = [_closing(part, last, classifier) for part, last in zip(parts, last_rows, strict=True)]
    if any(closing.stop is not None for closing in closings):  # This is rare, and takes a second pass.
        parts = [replace(part, stop=closing.stop) for part, closing in zip(parts, closings, strict=True)]
        survey = _survey(parts, columns, options)
        classifier = Classifier(survey, point_is_usual)
    if not options.is_lenient:
        classifier.refuse_ambiguous_marks()
    verdicts = classifier.verdicts()
    if header.has_row_names and first.positions[columns[0]] == 0:
        verdicts[columns[0]] = Verdict("text", "it holds the row names")

    filled = dict(zip(columns, (survey.rows - survey.counts[:, Form.BLANK]).tolist(), strict=True))
    required = None if keeps_blank_rows else _required_column(filled, survey)
    records = survey.filled_rows if required else survey.rows
    if not records and not options.is_lenient:
        raise InputError(NO_ROWS)

    types = {}
    for name, lossless in zip(columns, classifier.lossless_types(), strict=True):
        is_named = header.names[first.positions[name]].strip()
        if is_named or filled[name]:
            types[name] = lossless if verdicts[name].kind == "numeric" else pa.string()
    verdicts = {name: verdicts[name] for name in types}
    parts = [replace(part, required=required) for part in parts]
    warnings = [warning for closing in closings for warning in closing.warnings]
    warnings += _choices_warning(classifier, options)
    table = Table(verdicts, parts, classifier.notation(), types, is_filled=_known_filled(survey), warnings=warnings)
    return _finished(table, survey)


def typed_table(parts: list[Part], options: ReadOptions, is_frame: bool = False) -> Table:
    """A table whose columns have types. Its strings are judged as the cells of a text file are.

    In a frame, categories are text, and an ambiguous mark makes only its own column unusable.
    """
    stored = [_stored_types(part) for part in parts]
    types = dict(stored[0])
    if len(parts) > 1:
        types = {name: common_type(name, [each[name] for each in stored]) for name in types}
    metadata = _renamed_pandas_metadata(parts[0], types)
    index = {level for level in metadata.get("index", []) if isinstance(level, str)}

    by_type = {id(each): each for each in types.values()}  # A wide table has few types, and hashing one is slow.
    verdict_of_type = {key: _verdict_of_type(each, is_frame) for key, each in by_type.items()}
    verdicts = {name: verdict_of_type[id(each)] for name, each in types.items()}
    for name in index:
        verdicts[name] = Verdict("text", "it is the index")
        if UNNAMED_INDEX.fullmatch(name):
            del verdicts[name]

    strings = [name for name, verdict in verdicts.items() if verdict is None]
    survey = _survey(parts, strings, options)
    notation = Notation(options, survey.markers, options.declared_decimal or ".")
    warnings = []
    if strings:
        classifier = Classifier(survey, point_is_usual=True)
        if not is_frame and not options.is_lenient:
            classifier.refuse_ambiguous_marks()
        verdicts |= classifier.verdicts()
        notation = classifier.notation()
        warnings = _choices_warning(classifier, options)
    settled = cast(dict[str, Verdict], verdicts)
    table = Table(settled, parts, notation, types, is_filled=_known_filled(survey), pandas_metadata=metadata)
    return _finished(replace(table, warnings=warnings), survey)


def _new_survey(first: Part, columns: Sequence[str], options: ReadOptions) -> CellSurvey:
    return CellSurvey(columns, options, markers_for([*first.positions, *first.keys], options))


def _survey(parts: Sequence[Part], columns: Sequence[str], options: ReadOptions) -> CellSurvey:
    survey = _new_survey(parts[0], columns, options)
    for part in parts if columns else []:
        rows = 0
        for cells in part.cells(columns):
            survey.add(cells, part.name, rows)
            rows += cells.rows
    return survey


def _survey_with_last_rows(
    parts: Sequence[Part], columns: Sequence[str], options: ReadOptions
) -> tuple[CellSurvey, list[LastRows]]:
    """A survey of all rows, those that close each file included."""
    survey = _new_survey(parts[0], columns, options)
    last_rows = []
    for part in parts:
        last = LastRows(options)
        for cells in part.file.cells([part.positions[name] for name in columns]):
            survey.add(cells, part.name, last.rows_seen)
            last.add(cells)
        last_rows.append(last)
    return survey, last_rows


def _closing(part: Part, last: LastRows, classifier: Classifier) -> Closing:
    """Where a file's records end. Refuses closing totals, which would be fitted as one enormous patient."""
    options = last.options
    closing = Closing() if options.transposed else last.closing()  # Transposing has dealt with the file's own rows.
    summary = None
    if options.skip_last not in ("none", 0):
        summary = find_summary_rows(part, last.before(closing.stop), classifier)
    if summary is not None:
        what = f"{'columns' if options.transposed else 'rows'} of totals, means or the like"
        if summary.labels:
            what += f" ({', '.join(summary.labels)})"
        if options.skip_last != "summaries":
            fix = options.advice("skip_last", "summaries")
            raise InputError(
                f'The table ends in {what}, which are no patients. {fix} If they are patients, make that "none".',
                f"from row {summary.start + 1} of {part.name}",
            )
        closing = Closing(summary.start, (*closing.warnings, f"The closing {what} are left out."))
    last.refuse_ragged_rows(closing.stop)
    return closing


def _required_column(filled: dict[str, int], survey: CellSurvey) -> str | None:
    """A column that every record fills, if the table also has rows of bare delimiters.

    Those are then spacers, or the padding that a spreadsheet leaves below a table. With no such column, they are
    records with every value missing.
    """
    if len(filled) == 1 or survey.filled_rows == survey.rows:
        return None
    return next((name for name, count in filled.items() if count == survey.filled_rows), None)


def _known_filled(survey: CellSurvey) -> dict[str, bool]:
    """The survey knows markers by their spelling only, and no levels, so either leaves a column in doubt."""
    values = survey.counts[:, Form.INTEGER :].sum(axis=1)
    known = {}
    for name, count in zip(survey.columns, values.tolist(), strict=True):
        is_in_doubt = survey.markers.of(name) if count else name in survey.markers.levels
        if not is_in_doubt:
            known[name] = count > 0
    return known


def _finished(table: Table, survey: CellSurvey) -> Table:
    """Adds the partition keys, the factors, and the warnings that any format can have."""
    keys = table.parts[0].keys
    verdicts = table.verdicts | dict.fromkeys(keys, PARTITION_KEY)
    types = table.types | dict.fromkeys(keys, pa.string())
    factors = factors_for(list(verdicts), table.options)
    for name in factors:
        verdict = verdicts[name]
        if verdict.kind != "numeric" and not table.options.is_lenient:
            fix = verdict.fix or f"Change {table.options.spelling('factor')}."
            raise InputError(f'Column "{name}" has a factor, but {verdict.reason}. {fix}', verdict.example)
    warnings = [warning for part in table.parts for warning in part.file.header.warnings]
    warnings += table.warnings
    warnings += _absent_drops_warning(table)
    dates = like_dates([name for name in verdicts if verdicts[name].kind == "numeric"], survey)
    if dates:
        warnings.append(f"{listed('column', dates)}: numbers, but like dates. If so, keep it out of the fit.")
    table = replace(table, like_dates=dates)
    return replace(table, verdicts=verdicts, types=types, factors=factors, warnings=list(dict.fromkeys(warnings)))


def _absent_drops_warning(table: Table) -> list[str]:
    """One center may lack what another must drop, so this is no error."""
    if not table.options.drop:
        return []
    header = table.parts[0].file.header
    lookup = NameLookup([*renamed(unique_names(header.names), table.options), *header.names, *header.left_out])
    absent = [name for name in table.options.drop if lookup.find(name) is None]
    warning = f"{listed('column', absent)}: named by {table.options.spelling('drop')}, but not in the table."
    return [warning] if absent else []


def _choices_warning(classifier: Classifier, options: ReadOptions) -> list[str]:
    columns = classifier.doubtful_choices()
    warning = (
        f"{listed('column', columns)}: read with a decimal comma, but like the answers to a multiple choice. "
        f"If so, keep it out of the fit. Are they numbers? {options.advice('decimal', ',')}"
    )
    return [warning] if columns else []


def _stored_types(part: Part) -> dict[str, pa.DataType]:
    types = cast(TypedFile, part.file).types
    return {name: types[position] for name, position in part.positions.items()}


def _verdict_of_type(stored: pa.DataType, is_frame: bool) -> Verdict | None:
    """None where the cells decide."""
    is_category = is_frame and pa.types.is_dictionary(stored)
    if is_number(stored) and not is_category:
        return NUMERIC
    if is_string(stored) and not is_category:
        return None
    return Verdict("text", f"it holds {describe_type(stored)}")


def _renamed_pandas_metadata(first: Part, types: dict[str, pa.DataType]) -> dict[str, Any]:
    """What pandas stored in the first file about its index and its types, under the federation's names."""
    if not isinstance(first.file, ParquetFile) or not (stored := pandas_metadata(first.file.schema)):
        return {}
    own_names = first.file.schema.names
    federation_name = {own_names[position]: name for name, position in first.positions.items()}
    index = []
    for level in stored["index_columns"]:
        if not isinstance(level, str):
            index.append(level)
        elif level in federation_name:
            index.append(federation_name[level])
    first_types = _stored_types(first)
    entries = {}
    for own, entry in stored["columns"].items():
        name = federation_name.get(own)
        # An entry would make pandas narrow a column that another file widened.
        if name is not None and types[name] == first_types[name]:
            entries[name] = entry
    return {"index": index, "columns": entries}
