"""The commands of a real federation."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from securefedyj.cli.arguments import approval, records
from securefedyj.cli.arguments.building import add_command, add_config, add_group
from securefedyj.cli.arguments.terms import add_terms


def add_commands(commands: Any) -> None:
    _center(add_group(commands, "center", "set up, serve and audit a hospital's worker"))
    _coordinator(add_group(commands, "coordinator", "set up and serve the coordinator"))
    _roster(add_group(commands, "roster", "build, show and check the list of members"))

    fit = add_command(commands, "fit", "coordinator:fit", "start a fit in a real federation, and follow it")
    fit.add_argument("dataset", help="its name in every center's center.toml")
    add_terms(fit)
    add_config(fit, "coordinator")
    check = add_command(commands, "check", "check:check", "test a center, or the whole federation, before a run")
    check.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all")
    check.add_argument("--config", type=Path, help="center.toml or coordinator.toml (default: the one found here)")
    check.add_argument(
        "--recipe",
        type=Path,
        metavar="FILE",
        help="check under it (default: the last job's, or at a center the last approved)",
    )
    records.add_verify(commands)


def _init(commands: Any, role: str) -> ArgumentParser:
    init = add_command(commands, "init", f"site:init_{role}", f"make a key and a commented {role}.toml")
    init.add_argument("--dir", type=Path, default=Path(), help="where to put them (default: here)")
    init.add_argument("--prefect-api-url", default="http://127.0.0.1:4200/api", metavar="URL", help="(%(default)s)")
    init.add_argument("--mailbox", default="s3://securefedyj-mailbox", metavar="S3_URL", help="(%(default)s)")
    init.add_argument("--endpoint-url", metavar="URL", help="the mailbox's S3 service, unless it is AWS")
    return init


def _center(commands: Any) -> None:
    _init(commands, "center").add_argument("name", help="the center's name in the roster")
    add_config(add_command(commands, "serve", "center:serve", "take part in jobs until stopped"), "center")
    audit = add_command(commands, "audit", "audit:audit", "print the audit log, and check that it is whole")
    audit.add_argument("--json", action="store_true", help="every entry in full, one to a line")
    add_config(audit, "center")
    approval.add_approve(commands)
    records.add_purge(commands)


def _coordinator(commands: Any) -> None:
    _init(commands, "coordinator")
    add_config(
        add_command(commands, "serve", "coordinator:serve", "run scheduled and UI runs until stopped"), "coordinator"
    )
    summary = "add the rule that expires leftover messages to the mailbox's bucket, beside its other rules"
    add_config(add_command(commands, "set-expiry", "site:set_expiry", summary), "coordinator")


def _roster(commands: Any) -> None:
    build = add_command(commands, "build", "site:build_roster", "make the roster from every member's public entry")
    build.add_argument("entries", nargs="+", type=Path, metavar="ENTRY", help="the coordinator's and each center's")
    build.add_argument("--threshold", type=int, metavar="T", help="how many parties may collude (default: the most)")
    build.add_argument("--out", type=Path, default=Path("roster.json"), metavar="FILE", help="(%(default)s)")
    show = add_command(commands, "show", "site:show_roster", "list the members and fingerprints")
    check = add_command(commands, "check", "site:check_roster", "check a roster against what you know")
    check.add_argument("--fingerprint", help="the roster's fingerprint, as the other members read it to you")
    check.add_argument("--entry", type=Path, action="append", default=[], help="an entry that must be in it")
    for command in (show, check):
        command.add_argument("roster", nargs="?", type=Path, default=Path("roster.json"), help="(%(default)s)")
