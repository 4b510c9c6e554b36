"""Streams a table, or one partition of it, through a fitted recipe into files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, Literal

import pyarrow as pa

from securefedyj.infra.data.overview import printed_parameters
from securefedyj.infra.data.passes import never_interrupt
from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.report.comparison import Comparison
from securefedyj.infra.report.measurements import Measurements
from securefedyj.infra.report.mismatches import Mismatch, as_warnings
from securefedyj.infra.report.page import Report, render_report
from securefedyj.infra.tables import Computed, Passed, Table
from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError
from securefedyj_core.names import match
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.layout import layout, locate
from securefedyj_core.recipe.splitting import Splitter
from securefedyj_core.recipe.transformer import Transformer

Format = Literal["csv", "parquet"]

# What a center writes: all rows under the fit, each row's place in the split, and all rows under each fold's fit.
FEATURES = "features"
SPLIT = "split"


def fold_product(fold: int) -> str:
    return f"fold{fold}"


def products(recipe: RecipeDocument) -> list[str]:
    """The stems of the files, each of which has the table's rows in their order."""
    if recipe.split is None:
        return [FEATURES]
    return [FEATURES, SPLIT, *map(fold_product, range(recipe.folds))]


@dataclass(frozen=True)
class WriteOptions:
    format: Format
    clip: float | None = None
    report: bool = False
    passthrough: tuple[str, ...] = ()  # the center's own, which no recipe drops
    compare: bool = True  # the rows with the fit


@dataclass(repr=False)
class Written:
    """What a pass saw. `comparison` and `measured` hold sampled values, so this must not leave the center."""

    notes: list[str]  # the warnings that were given while writing
    comparison: Comparison | None = None
    measured: Measurements | None = None  # only for a report
    rows: int = 0
    unheeded: Sequence[Mismatch] = ()  # those that would have stopped the job, were it not private

    def merge(self, other: "Written") -> None:
        """Take in another partition. Do that before asking for the warnings."""
        self.rows += other.rows
        self.notes += [note for note in other.notes if note not in self.notes]
        if self.comparison is not None and other.comparison is not None:
            self.comparison.merge(other.comparison)
        if self.measured is not None and other.measured is not None:
            self.measured.merge(other.measured)

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        return self.comparison.mismatches() if self.comparison else []

    @property
    def warnings(self) -> list[str]:
        return as_warnings(self.unheeded) + self.notes


def write_product(
    table: Table,
    fitted: FittedRecipe,
    product: str,
    sink: BinaryIO,
    options: WriteOptions,
    interrupt: Callable[[], None] = never_interrupt,
) -> Written:
    """One of `products`. What is worth telling comes with FEATURES."""
    if product == FEATURES:
        return write_features(table, fitted, sink, options, interrupt)
    if product == SPLIT:
        return _write_split(table, fitted, sink, options.format, interrupt)
    fold = [fold_product(fold) for fold in range(len(fitted.folds))].index(product)
    return write_features(table, fitted.fold(fold), sink, replace(options, report=False, compare=False), interrupt)


def write_features(
    table: Table,
    fitted: FittedRecipe,
    sink: BinaryIO,
    options: WriteOptions,
    interrupt: Callable[[], None] = never_interrupt,
) -> Written:
    """The features get the federation's spelling."""
    written = Written([])
    application = Transformer(fitted, written.notes.append, options.clip, strict=False)  # the caller refuses
    written.comparison = Comparison(application.columns) if options.compare else None
    written.measured = Measurements(application) if options.report else None
    own_names = locate(fitted, application.inputs, table.kinds)
    reader = RawReader(table, application.inputs, own_names)
    outputs = layout(fitted, list(table.kinds), own_names, set(match(options.passthrough, table.kinds).values()))
    absent = application.with_absent(outputs)
    count = written.comparison.counts.add_touched if written.comparison and options.report else None

    def compute(numbers: Floats, texts: list[pa.Array]) -> Floats:
        interrupt()
        raw = reader.convert(numbers, texts)
        applied = application.apply(raw, count)
        written.rows += raw.count
        if written.comparison is not None:
            written.comparison.add(raw, applied.observed)
        if written.measured is not None:
            written.measured.add(application, applied)
        return applied.outputs

    row_of = {name: row for row, name in enumerate(absent)}
    columns = [Computed(name, row_of[name]) if passed is None else Passed(name, passed) for name, passed in outputs]
    table.write(sink, options.format, reader.numeric, reader.texts, columns, compute)
    return written


def write_inverse(table: Table, fitted: FittedRecipe, sink: BinaryIO, file_format: Format) -> Written:
    written = Written([])
    application = Transformer(fitted, written.notes.append)
    if application.outputs != list(application.numbers):
        raise InputError(
            "Only numbers can be turned back in a file. For levels and indicators, use `inverse_transform`."
        )
    own_names = locate(fitted, application.inputs, table.kinds)
    reader = RawReader(table, application.inputs, own_names)
    row_of = {own_names[name]: (name, row) for row, name in enumerate(application.outputs) if name in own_names}
    columns = [Computed(*row_of[own]) if own in row_of else Passed(own, own) for own in table.kinds]

    def compute(numbers: Floats, texts: list[pa.Array]) -> Floats:
        return application.unscale(reader.convert(numbers, texts).numbers_of(application.inputs.numbers))

    table.write(sink, file_format, reader.numeric, [], columns, compute)
    return written


def report_page(
    center: str,
    fitted: FittedRecipe,
    written: Written,
    *,
    dataset: str | None = None,
    version: str | None = None,
    warnings: Sequence[str] = (),
) -> bytes:
    """For features that were written with `report`. `warnings` are those of the job's earlier stages."""
    assert written.measured is not None and written.comparison is not None
    lambdas = printed_parameters(fitted)["lambda"].to_dict()  # with no more digits than are published
    report = Report.of(center, fitted, lambdas, written.measured, written.comparison.counts)
    seen = as_warnings(written.mismatches) + written.notes  # also what `accept` has settled
    warnings = list(dict.fromkeys([*seen, *warnings, *report.warnings]))
    version = version or fitted.version
    report = replace(report, dataset=dataset, version=version, warnings=warnings, mismatches=written.mismatches)
    return render_report(report).encode()


def _write_split(
    table: Table, fitted: FittedRecipe, sink: BinaryIO, file_format: Format, interrupt: Callable[[], None]
) -> Written:
    splitter = Splitter.of(fitted)
    reader = RawReader(table, splitter.inputs, locate(fitted, splitter.inputs, table.kinds))

    def compute(numbers: Floats, texts: list[pa.Array]) -> Floats:
        interrupt()
        return splitter.places(reader.convert(numbers, texts))[None].astype(float)

    table.write(sink, file_format, reader.numeric, reader.texts, [Computed(SPLIT, 0)], compute)
    return Written([])
