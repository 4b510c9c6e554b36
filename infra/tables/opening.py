"""From files or a frame to a `Table`: each file's format, where its records end, and the kind of each column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from securefedyj.infra.storage.folders import Source, partition_keys
from securefedyj.infra.tables import frame as typed
from securefedyj.infra.tables import packages, parquet, workbook
from securefedyj.infra.tables.chunks import LARGEST_EXACT_INTEGER, check_width
from securefedyj.infra.tables.header import NO_ROWS
from securefedyj.infra.tables.infer_types import NUMERIC, CellSurvey, Classifier, Verdict
from securefedyj.infra.tables.last_rows import LastRows, without_closing_rows
from securefedyj.infra.tables.notation import Form
from securefedyj.infra.tables.options import ReadOptions, first_repeated, unique_names
from securefedyj.infra.tables.table import File, Part, Table
from securefedyj.infra.tables.text import open_text
from securefedyj.infra.tables.transposing import transpose
from securefedyj_core.errors import InputError, listed

if TYPE_CHECKING:
    import pandas as pd

NO_OPTIONS = ReadOptions()
NO_ARGUMENT = NO_OPTIONS.set_in("python")
MAGIC_BYTES = 512
AS_WRITTEN = ReadOptions(
    delimiter=",", decimal=".", thousands="", encoding="utf-8", header=1, skip_first=0, skip_last="none"
)
# What HTSeq and STAR list beside the genes. HTSeq wrote no underscores before its version 0.5.4.
UNASSIGNED_READS = re.compile(
    r"(__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def open_table(sources: Sequence[Source], options: ReadOptions = NO_OPTIONS) -> Table:
    """Opens one file, or several with the same columns, and infers the kind of each column."""
    if not sources:
        raise InputError("The dataset has no data file. Check its location.")
    parts = [_without_unassigned_reads(_open_part(source, options), options) for source in sources]
    _require_same_columns(parts)
    typed_files = [part.file for part in parts if isinstance(part.file, typed.TypedFile)]
    if not typed_files:
        return _text_table(parts, options)
    if len(typed_files) < len(parts):
        raise InputError(
            "The dataset mixes Parquet, SPSS, Stata or SAS files with text or workbooks. Keep one format in it."
        )
    if not any(file.rows for file in typed_files) and not options.is_lenient:
        raise InputError(NO_ROWS)
    return _typed_table(parts, options)


def open_frame(frame: object, options: ReadOptions = NO_ARGUMENT) -> Table:
    """Opens a pandas or polars DataFrame, or an Arrow table. It may have no rows, and its index is not a column.

    A column's name is its label as text, unchanged but for `rename`.
    """
    file = typed.Frame(frame)
    names = file.header.names
    if (repeated := first_repeated(names)) is not None:
        raise InputError(f'two columns are named "{repeated}". Rename or drop one.')
    if options.transposed:
        raise InputError(f"A frame has one row per sample. Transpose it, and remove {options.spelling('transposed')}.")
    check_width(len(names))
    return _typed_table([Part(file, "the frame", options.kept_positions(names), {})], options, is_frame=True)


def read_output(source: Source) -> "pd.DataFrame":
    """Reads a file that `Table.write` wrote. Floats come back exactly, and identifiers keep their digits."""
    import pandas as pd

    part = replace(_open_part(source, AS_WRITTEN), keys={})
    if isinstance(part.file, parquet.ParquetFile):
        schema = part.file.schema
        data = pa.Table.from_batches(part.file.record_batches(range(len(schema))), schema)
    else:
        data = pa.Table.from_batches(_text_table([part], AS_WRITTEN, keeps_blank_rows=True).stored_columns())
    frame = data.to_pandas()
    # pandas turns integers with gaps into floats, which would round a long identifier.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(data.column_names, data.columns, strict=True):
        has_gaps = column.null_count and column.type in nullable
        if has_gaps and name in frame and frame[name].abs().max() >= LARGEST_EXACT_INTEGER:
            frame[name] = column.to_pandas(types_mapper=nullable.get).array
    return frame


def _open_part(source: Source, options: ReadOptions) -> Part:
    """The format follows from the first bytes."""
    with source.open() as stream:
        head = stream.read(MAGIC_BYTES)
    file: File
    if head.startswith(parquet.MAGIC):
        file = parquet.open_parquet(source)
    elif head.startswith(workbook.MAGIC):
        file = workbook.open_workbook(source, options)
    elif package := packages.package_of(head):
        file = packages.open_package_file(source, package, options)
    else:
        file = open_text(source, options)
    if options.transposed:
        file = transpose(file, options)
    positions = options.kept_positions(unique_names(file.header.names))
    own_keys = partition_keys(source.name)
    keys = zip(options.renamed(unique_names(list(own_keys))), own_keys.values(), strict=True)
    return Part(file, source.name, positions, {name: value for name, value in keys if name not in positions})


def _without_unassigned_reads(part: Part, options: ReadOptions) -> Part:
    found = list(filter(UNASSIGNED_READS.fullmatch, part.positions))
    if "no_feature" in found and "ambiguous" in part.positions:
        found.append("ambiguous")
    if not (found := [name for name in found if name not in options.accept]):
        return part
    note = f"{listed('count', found)}: left out, as the reads that belong to no gene."
    return replace(part, positions={name: at for name, at in part.positions.items() if name not in found}, notes=[note])


def _require_same_columns(parts: Sequence[Part]) -> None:
    first = parts[0]
    for part in parts[1:]:
        detail = f"{first.name} and {part.name} differ"
        if differing := (first.positions.keys() ^ part.positions.keys()) | (first.keys.keys() ^ part.keys.keys()):
            columns = listed("column", sorted(differing))
            raise InputError(f"Only some of the dataset's files have the {columns}. Export them alike.", detail)
        for name, position in part.positions.items():
            if part.file.header.contradicts(position, first.file.header, first.positions[name]):
                message = f'The dataset\'s files give column "{name}" different units or labels. Export them alike.'
                raise InputError(message, detail)


def _text_table(parts: list[Part], options: ReadOptions, keeps_blank_rows: bool = False) -> Table:
    """A table whose cells are all text."""
    first = parts[0]
    header, columns = first.file.header, list(first.positions)
    last_rows = [LastRows(options) for _ in parts]
    classifier = _classify(parts, columns, options, last_rows)
    parts = [without_closing_rows(part, last, classifier) for part, last in zip(parts, last_rows, strict=True)]
    if any(part.stop is not None for part in parts):  # This is rare, and takes a second pass.
        classifier = _classify(parts, columns, options)
    verdicts = classifier.verdicts(may_refuse=not options.is_lenient)
    if header.has_row_names and first.positions[columns[0]] == 0:
        verdicts[columns[0]] = Verdict("text", "it holds the row names")

    survey = classifier.survey
    filled = dict(zip(columns, (survey.rows - survey.counts[:, Form.BLANK]).tolist(), strict=True))
    # Rows of bare delimiters are spacers, or a spreadsheet's padding, if some column is filled in all other rows.
    # With no such column, they are records with every value missing.
    required = None
    if survey.filled_rows < survey.rows and len(columns) > 1 and not keeps_blank_rows:
        required = next((name for name in columns if filled[name] == survey.filled_rows), None)
    if not (survey.filled_rows if required else survey.rows) and not options.is_lenient:
        raise InputError(NO_ROWS)

    types = {}
    for name, lossless in zip(columns, survey.lossless_types(), strict=True):
        if filled[name] or header.names[first.positions[name]].strip():
            types[name] = lossless if verdicts[name].kind == "numeric" else pa.string()
    parts = [replace(part, required=required) for part in parts]
    return _table(parts, {name: verdicts[name] for name in types}, types, classifier)


def _typed_table(parts: list[Part], options: ReadOptions, is_frame: bool = False) -> Table:
    """A table whose columns have types. Its strings are judged as the cells of a text file are.

    In a frame, categories are text, and an ambiguous mark makes only its own column unusable.
    """
    stored = [
        {name: cast(typed.TypedFile, part.file).types[at] for name, at in part.positions.items()} for part in parts
    ]
    types = stored[0]
    if len(parts) > 1:
        types = {name: typed.common_type(name, [each[name] for each in stored]) for name in types}
    by_type = {id(each): each for each in types.values()}  # A wide table has few types, and hashing one is slow.
    verdict_of_type = {key: _verdict_of_type(each, is_frame) for key, each in by_type.items()}
    verdicts = {name: verdict_of_type[id(each)] for name, each in types.items()}
    if isinstance(file := parts[0].file, parquet.ParquetFile):
        for name, position in parts[0].positions.items():
            if parquet.UNNAMED_INDEX.fullmatch(name):
                del verdicts[name]
            elif file.header.names[position] in file.index:
                verdicts[name] = Verdict("text", "it is the index")
    classifier = _classify(parts, [name for name, verdict in verdicts.items() if verdict is None], options)
    verdicts |= classifier.verdicts(may_refuse=not is_frame and not options.is_lenient)
    return _table(parts, cast(dict[str, Verdict], verdicts), types, classifier)


def _verdict_of_type(stored: pa.DataType, is_frame: bool) -> Verdict | None:
    """None where the cells decide."""
    is_category = pa.types.is_dictionary(stored)
    if typed.is_number(stored) and not (is_category and is_frame):
        return NUMERIC
    if typed.is_string(stored) and not (is_category and is_frame):
        return None
    if is_category:
        return Verdict("text", "it holds categories")
    if pa.types.is_boolean(stored):
        return Verdict("text", "it holds true and false")
    what = "dates or times" if pa.types.is_temporal(stored) else "neither numbers nor text"
    return Verdict("text", f"it holds {what}")


def _classify(
    parts: Sequence[Part], columns: Sequence[str], options: ReadOptions, last_rows: Sequence[LastRows] = ()
) -> Classifier:
    """One pass over the cells. With `last_rows`, which it fills, the rows that close each file are included."""
    survey = CellSurvey(columns, options, options.markers_for([*parts[0].positions, *parts[0].keys]))
    for index, part in enumerate(parts if columns else []):
        rows = 0
        for cells in part.file.cells([part.positions[name] for name in columns]) if last_rows else part.cells(columns):
            survey.add(cells, part.name, rows)
            rows += cells.rows
            if last_rows:
                last_rows[index].add(cells)
    return Classifier(survey, all(part.file.point_is_usual for part in parts))


def _table(
    parts: list[Part], verdicts: dict[str, Verdict], types: dict[str, pa.DataType], classifier: Classifier
) -> Table:
    """Adds the partition keys, the factors and the notes, which any format can have."""
    first, options = parts[0], classifier.survey.options
    verdicts = verdicts | dict.fromkeys(first.keys, Verdict("text", "it is a partition key"))
    types = types | dict.fromkeys(first.keys, pa.string())
    factors = options.factors_for(list(verdicts))
    for name in factors:
        verdict = verdicts[name]
        if verdict.kind != "numeric" and not options.is_lenient:
            fix = verdict.fix or f"Change {options.spelling('factor')}."
            raise InputError(f'Column "{name}" has a factor, but {verdict.reason}. {fix}', verdict.example)
    notes = [note for part in parts for note in (*part.file.header.notes, *part.notes)]
    notes += options.check_drop([*first.file.header.names, *first.file.header.left_out], list(verdicts))
    dates = classifier.survey.like_dates([name for name in verdicts if verdicts[name].kind == "numeric"])
    return Table(verdicts, parts, classifier.notation(), types, factors, list(dict.fromkeys(notes)), dates)
