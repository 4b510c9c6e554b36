"""securefedyj center serve, purge, erase and audit"""

import json
from argparse import Namespace
from typing import Any

from threadpoolctl import threadpool_limits

from securefedyj.cli.console import print_line, say
from securefedyj.cli.process import act_as, only_worker
from securefedyj.infra.site import erasure
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.center import tidy
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.ledger import budgets_in_words
from securefedyj_core.errors import InputError, listed


def serve(arguments: Namespace) -> None:
    config = CenterConfig.load(arguments.config)
    config.identity()
    act_as(config, serving=True)
    from securefedyj.flows import worker
    from securefedyj.flows.center import center_flow
    from securefedyj.flows.deployments import deployment_name

    with only_worker(config), threadpool_limits(1):  # the matrices are small, and BLAS threads would only spin
        tidy(config)
        worker.serve({deployment_name(config.name): center_flow(arguments.config.absolute())}, config.state)


def purge(arguments: Namespace) -> None:
    purged = erasure.purge(CenterConfig.load(arguments.config), arguments.dataset, arguments.versions)
    if purged.folders:
        say(f"Removed the features and reports of {listed('version', purged.folders)}, and any working copies.")
    else:
        say(f'"{arguments.dataset}" had no features. Any working copies are removed.')
    if purged.was_latest:
        say("This center now has no latest version. The next fit or apply writes one, from its present rows.")


def erase(arguments: Namespace) -> None:
    config = CenterConfig.load(arguments.config)
    if arguments.readmit:
        erasure.readmit(config, arguments.dataset, arguments.id)
        say("Later jobs take this patient again. What was erased stays erased.")
        return
    erased = erasure.erase(config, arguments.dataset, arguments.id, arguments.column, arguments.anyway)
    for folder, rows in erased.rows.items():
        say(f"{folder}: removed {rows:,} row{'s' * (rows > 1)}, and withdrew any report.")
    say(f'No stored features hold that id in the column "{erased.column}" now, and the log is emptied.')
    for note in erased.notes:
        say(f"warning: {note}")
    if others := [name for name in config.datasets if name != arguments.dataset]:
        say(f"note: the {listed('dataset', others)} may hold this patient too. Erase there as well.")


MOST_CHARACTERS = 400  # of one fact, in words
HEADING = ("time", "job", "event")
BOOKKEEPING = ("format_version", "previous")


def audit(arguments: Namespace) -> None:
    config = CenterConfig.load(arguments.config)
    entries = 0
    damaged_lines = []
    for entry in AuditLog(config.state).read():
        entries += 1
        if entry["event"] == "damaged":
            damaged_lines.append(str(entry["line"]))
        print_line(json.dumps(entry) if arguments.json else _in_words(entry))
    if not arguments.json:
        for line in budgets_in_words(config):
            print_line(line)
    if damaged_lines:
        where = listed("line", damaged_lines)
        raise InputError(f"The audit log was changed or cut, at or before {where}. Compare a backup.")
    say(f"{entries:,} entries, and no break in their chain.")


def _in_words(entry: dict[str, Any]) -> str:
    heading = "  ".join(str(entry.get(key) or "-") for key in HEADING)
    if entry["event"] == "opened":
        bits = entry["searches"] * entry["depth"]
        return f"{heading}  {bits:,} bits: {_shortened(entry['bits'])}"
    facts = [
        f"{key}={_shortened(json.dumps(value, ensure_ascii=False))}"
        for key, value in entry.items()
        if key not in HEADING + BOOKKEEPING
    ]
    return f"{heading}  {' '.join(facts)}"


def _shortened(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[:MOST_CHARACTERS]}... (--json shows all)"
