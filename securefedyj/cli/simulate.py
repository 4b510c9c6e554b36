"""securefedyj simulate"""

from argparse import Namespace
from pathlib import Path

from securefedyj.cli.console import say
from securefedyj.cli.local_files import (
    LocalCenter,
    begin_checked,
    details_kept_apart,
    open_centers,
    print_parameters,
    rows_of,
    say_by_center,
    whole_folder,
)
from securefedyj.cli.terms import request_of
from securefedyj.infra.data import checking, writing
from securefedyj.infra.data.description import description_files
from securefedyj.infra.data.passes import adapted
from securefedyj.infra.gate.notices import Traffic
from securefedyj.infra.gate.policy import rehearsal_policy
from securefedyj.infra.progress import progress
from securefedyj.infra.site.history import RUN_FILE, run_record
from securefedyj.infra.site.rehearsal import why_withheld
from securefedyj.parameters import Parameters
from securefedyj_core.errors import blamed_on
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.stored import PARAMETERS_FILE

MOST_FILES_NAMED = 3  # in a report, of a table that is a folder


def simulate(arguments: Namespace) -> None:
    request = request_of(arguments)
    policy = rehearsal_policy(arguments.policy, request.is_exact)
    centers = open_centers(arguments)
    simulation = begin_checked(centers, arguments)
    *parties, coordinator = simulation.participants
    party_of = {party.name: party for party in parties}
    warnings = {center.name: checking.markers_not_stored(center.table, party_of[center.name]) for center in centers}
    with whole_folder(arguments.out) as scratch, details_kept_apart(centers):
        with progress() as show:
            fitted = simulation.finish(lambda share, _: show(share, "Fitting on secret shares"))
        stops = {}
        for center in centers:
            with blamed_on(center.name):
                written = _write(center, fitted, warnings[center.name], scratch, arguments)
            stops[center.name] = written.unheeded
            warnings[center.name] += written.warnings
        if request.privacy is None:
            checking.refuse_unlike_the_fit(stops)
        traffic = {party.name: Traffic.of(party.session) for party in parties}
        (scratch / RUN_FILE).write_bytes(run_record(coordinator.iterations, traffic))
        for name, content in description_files(fitted).items():
            (scratch / name).write_bytes(content)
        Parameters(fitted).save(scratch / PARAMETERS_FILE)
    say_by_center("warning", warnings)
    say(f"Wrote {arguments.out}.")
    print_parameters(Parameters(fitted), why_withheld(fitted, rows_of(centers), request, arguments.max_abs, policy))


def _write(
    center: LocalCenter, fitted: FittedRecipe, warnings: list[str], out: Path, arguments: Namespace
) -> writing.Written:
    options = writing.WriteOptions(center.format, arguments.clip, arguments.report)
    fitted, written = adapted(fitted, center.table, center.name), {}
    if fitted.own:
        Parameters(fitted).save(out / center.parameters_file)
    for product in writing.products(fitted.recipe):
        with (out / center.file_of(product)).open("wb") as sink:
            written[product] = writing.write_product(center.table, fitted, product, sink, options)
    features = written[writing.FEATURES]
    features.unheeded = checking.not_accepted(center.table, fitted, features.mismatches)
    if arguments.report:
        dataset = ", ".join(file.name for file in center.files[:MOST_FILES_NAMED])
        earlier = center.table.warnings + warnings
        page = writing.report_page(center.name, fitted, features, dataset=dataset, warnings=earlier)
        (out / center.report_file).write_bytes(page)
    return features
