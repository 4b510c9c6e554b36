"""The files that `run`, `simulate` and `apply` are given, and the folder that they fill."""

import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from securefedyj.cli.console import print_table, say
from securefedyj.cli.terms import reading_for, request_of
from securefedyj.infra.data import checking
from securefedyj.infra.data.description import DESCRIPTION_FILES
from securefedyj.infra.data.overview import printed_parameters
from securefedyj.infra.data.passes import TableRows, faults
from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.data.writing import FEATURES, Format, products
from securefedyj.infra.gate.policy import rehearsal_policy
from securefedyj.infra.site.history import RUN_FILE
from securefedyj.infra.site.rehearsal import begin_rehearsal
from securefedyj.infra.tables import LocalFile, ReadOptions, Table, local_sources, open_table, table_stem
from securefedyj.parameters import Parameters, fitted_recipe
from securefedyj.simulation import notes_on
from securefedyj_core.errors import InputError, SecureFedYJError, blamed_on
from securefedyj_core.protocol.agreement import select_for
from securefedyj_core.protocol.identity import Name
from securefedyj_core.protocol.simulation import Simulation, party_names
from securefedyj_core.recipe import wording
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.splitting import with_centers
from securefedyj_core.recipe.stored import PARAMETERS_FILE
from securefedyj_core.records import Record

FLAGS = {
    "transposed": "--transposed",
    "exclude": "--exclude COLUMN",
    "missing": "--missing COLUMN=MARKER",
    "factor": "--factor {}COLUMN=NUMBER",
    "accept": "--accept {}COLUMN",
}


class _Named(Record):
    name: Name


class LocalCenter(NamedTuple):
    name: str
    files: list[LocalFile]
    table: Table
    format: Format

    def file_of(self, product: str) -> str:
        return self.features_file if product == FEATURES else f"{self.name}.{product}.{self.format}"

    @property
    def features_file(self) -> str:
        return f"{self.name}.{self.format}"

    @property
    def parameters_file(self) -> str:
        return f"{self.name}.{PARAMETERS_FILE}"

    @property
    def report_file(self) -> str:
        return f"{self.name}.report.html"


def read_options(arguments: Namespace, center: str = "", centers: Collection[str] = ()) -> ReadOptions:
    if arguments.clip is not None and not 0 < arguments.clip < float("inf"):
        raise InputError("--clip must be a positive number, such as 10.")
    return ReadOptions.given(reading_for(arguments, center, centers), "flags")


def open_centers(arguments: Namespace) -> list[LocalCenter]:
    """Open every file and try the choice of columns, so that bad input is refused before anything starts."""
    paths = _named_paths(arguments.files)
    options = {name: read_options(arguments, name, paths) for name in paths}
    parties, request = party_names(paths), request_of(arguments)
    if arguments.out.exists() and not arguments.out.is_dir():
        raise InputError(f"{arguments.out} is a file. Give --out a folder.")
    centers = []
    with details_kept_apart([]):
        for name, path in paths.items():
            with blamed_on(name):
                files = local_sources(path)
                table = open_with_markers(partial(open_table, files), options[name], request)
            file_format: Format = arguments.format or ("parquet" if table.is_parquet else "csv")
            centers.append(LocalCenter(name, files, table, file_format))
    say_by_center("note", {center.name: center.table.warnings for center in centers})
    recipe = with_centers(request.recipe or RecipeDocument(), tuple(paths), columns=0)
    outputs = [PARAMETERS_FILE, RUN_FILE, *(DESCRIPTION_FILES if recipe.describe else ())]
    for center in centers:
        outputs += [center.report_file, center.parameters_file, *map(center.file_of, products(recipe))]
    for output in outputs:
        refuse_to_replace(arguments.out / output, paths.values())
    with details_kept_apart(centers):
        checking.refuse_wrong_way_round({center.name: center.table for center in centers}, request)
        select_for(request, {name: rows.offer for name, rows in rows_of(centers).items()})
    if len(parties) > len(centers):
        say(f'Two centers need a third party, so a helper that holds no data is added as "{parties[-1]}".')
    return centers


def rows_of(centers: list[LocalCenter], clip: float | None = None) -> dict[str, TableRows]:
    return {center.name: TableRows(center.table, center.table.kinds, clip) for center in centers}


def begin_checked(centers: list[LocalCenter], arguments: Namespace) -> Simulation:
    """Refuses all that real centers would before their first share."""
    request = request_of(arguments)
    policy = rehearsal_policy(arguments.policy, request.is_exact)
    with details_kept_apart(centers):
        simulation = begin_rehearsal(rows_of(centers, arguments.clip), request, arguments.max_abs, policy)
        checking.check_before_shares({center.name: center.table for center in centers}, simulation.participants)
    return simulation


def say_by_center(kind: str, texts: Mapping[str, Sequence[str]]) -> None:
    """One line for each text, however many centers have it."""
    for text in dict.fromkeys(text for own in texts.values() for text in own):
        say(f"{kind}: {', '.join(center for center, own in texts.items() if text in own)}: {text}")


def refuse_to_replace(output: Path, inputs: Iterable[Path]) -> None:
    if output.is_dir():
        raise InputError(f"The output {output} is a folder. Choose another --out.")
    for path in inputs:
        if (output.exists() and output.samefile(path)) or output.resolve().is_relative_to(path.resolve()):
            raise InputError(f"The output {output} would replace or join the input {path}. Choose another --out.")


def _named_paths(files: list[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for text in files:
        name, _, rest = text.partition("=")
        path = Path(text if os.path.exists(text) or not rest else rest)
        name = table_stem(path.absolute().name) if path == Path(text) else name
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path.")
        _Named.parse({"name": name}, f'The center "{name}" needs another name, as NAME=FILE. This one')
        if name.casefold() in map(str.casefold, paths):
            raise InputError(f'Two centers are named "{name}". Name them yourself, as NAME=FILE.')
        if any(path.samefile(other) for other in paths.values()):
            raise InputError(f"{path} is given twice, so its rows would count twice. Give each center its own file.")
        paths[name] = path
    return paths


@contextmanager
def details_kept_apart(centers: list[LocalCenter]) -> Iterator[None]:
    """As in a real federation, a refusal's rows and cells go to the center's own log, and not on the screen."""
    try:
        yield
    except SecureFedYJError as refusal:
        error = with_flags(refusal)
        at_fault = [center for center in centers if center.name in (error.party or "").split(", ")]
        if not (details := [error.detail] * bool(error.detail) + [f for c in at_fault for f in faults(c.table)]):
            raise error from None
        raise type(error)(f"{error} The center's own log has the details: {keep_log([str(error), *details])}") from None


def with_flags(error: SecureFedYJError, center: str = "CENTER:") -> SecureFedYJError:
    """A stop names options as center.toml and recipes do. This adds how the command line spells them."""
    flags = [flag.format(center) for option, flag in FLAGS.items() if f"`{option}`" in error.message]
    if "`accept`" not in error.message:
        return error
    return type(error)(f"{error.message} As flags: {', '.join(flags)}.", error.detail, party=error.party)


def keep_log(lines: Iterable[str]) -> str:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="securefedyj-", suffix=".log", delete=False) as file:
        file.writelines(f"{line}\n" for line in lines)
    return file.name


@contextmanager
def whole_folder(out: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `out` on success, the parameters last. A failure leaves nothing."""
    beside = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    scratch = Path(tempfile.mkdtemp(prefix=".securefedyj-", dir=beside))
    try:
        yield scratch
        out.mkdir(parents=True, exist_ok=True)
        for file in sorted(scratch.iterdir(), key=lambda file: file.name == PARAMETERS_FILE):
            file.replace(out / file.name)
    finally:
        shutil.rmtree(scratch)


def print_parameters(parameters: Parameters, withheld: Sequence[str] = ()) -> None:
    fitted = fitted_recipe(parameters)
    rows = list(printed_parameters(fitted).itertuples())
    print_table(["column", "lambda", "mean", "std", "status"], rows, f" in {PARAMETERS_FILE}")
    for note in notes_on(fitted, list(withheld)) + wording.what_is_uncertain(fitted):
        say(f"note: {note}")
    if fitted.privacy:
        say(f"These parameters are {fitted.privacy.guarantee}. The features and the reports are not.")
