"""securefedyj recipe init, and securefedyj recipe check"""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from securefedyj.cli.console import print_line, say
from securefedyj.cli.local_files import read_options
from securefedyj.infra.advice.drafting import draft, guesses
from securefedyj.infra.advice.noise_forecast import foresee
from securefedyj.infra.advice.trying import sound_part, try_on
from securefedyj.infra.data.checking import table_problems
from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.rehearsal import begin_rehearsal
from securefedyj.infra.tables import Table, local_sources, open_table
from securefedyj.recipe import read_recipe
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from securefedyj_core.errors import InputError, SecureFedYJError, listed
from securefedyj_core.recipe.problems import problems_of
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.roles import patient_column
from securefedyj_core.recipe.wording import what_is_published


def init(arguments: Namespace) -> None:
    table = _open(arguments.file, arguments, Request())
    found, matrix = guesses(table)
    text = draft(found, matrix, patient_column(table.kinds))
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the terminal is
    sys.stdout.flush()
    for note in table.warnings:
        say(f"note: {note}")
    if incomplete := [name for name, guess in found.items() if guess.omits_labels]:
        say(f'note: {listed("column", incomplete)}: rare labels count as "other". List those that you may share.')


def check(arguments: Namespace) -> None:
    document = read_recipe(arguments.recipe)
    problems = problems_of(document)
    request = Request.model_construct(recipe=sound_part(document))
    table = None
    if arguments.file is not None:
        try:
            table = _open(arguments.file, arguments, request)
            problems += _problems_with(table, request, may_rehearse=not problems)
        except SecureFedYJError as error:
            problems.append(error.message)
    for problem in problems:
        say(f"problem: {problem}")
    if problems:
        raise InputError(f"{arguments.recipe} has {len(problems)} problem{'s' * (len(problems) > 1)}.")

    print_line(f"{arguments.recipe} is valid. A fit would publish:")
    for line in what_is_published(request):
        print_line(f"- {line}")
    if request.privacy is None:
        if arguments.rows is not None:
            say("note: --rows changes nothing, since the recipe has no [privacy].")
        return
    if table is None:
        say("note: to estimate the error that the noise causes, add a local table as FILE, and --rows N.")
        return
    for line in foresee(table, request, rows=arguments.rows, centers=arguments.centers).in_words():
        print_line(line)


def _open(file: Path, arguments: Namespace, request: Request) -> Table:
    if not file.exists():
        raise InputError(f"There is no file {file}. Check the path.")
    try:
        return open_with_markers(partial(open_table, local_sources(file)), read_options(arguments), request)
    except SecureFedYJError as error:  # the file is the user's own, and nobody else hears this
        detail = f" ({' '.join(error.detail.split())})" if error.detail else ""
        raise InputError(f"{file}: {error}{detail}") from None


def _problems_with(table: Table, request: Request, may_rehearse: bool) -> list[str]:
    """The start of a real job has the last word, but it stops at its first refusal."""
    assert request.recipe is not None
    for note in table.warnings:
        say(f"note: {note}")
    problems = try_on(table, request.recipe) + table_problems(table, request)
    if may_rehearse and not problems:
        centers = {name: TableRows(table, table.kinds) for name in ("this table", "its copy")}
        begin_rehearsal(centers, request, DEFAULT_MAX_ABS, Policy.off())
    return problems
