"""Every command and flag. It imports none of the commands, so that --help is quick."""

import csv
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from typing import Any

DEFAULT_MAX_ABS = 1e18  # as in `bounds`, whose import of NumPy would be most of the time of --help

# By read option: the flag's placeholder and its help. Each takes one value for a center.
SINGLE_VALUES = {
    "delimiter": ("CHARACTER", 'the character between cells, or "tab" or "space"'),
    "decimal": ("MARK", '"." or ","'),
    "thousands": ("MARK", 'the thousands separator, or "none"'),
    "encoding": ("NAME", "of a file that is not Unicode, such as cp1250"),
    "header": ("LINE", 'the line of the column names, from 1, or "none"'),
    "skip_first": ("ROWS", "leave out so many rows below the header, such as units"),
    "skip_last": ("ROWS", 'leave out so many closing rows, or "summaries" (totals, means) or "none"'),
    "sheet": ("NAME", "a workbook's sheet, by name or position"),
    "censored": ("MEANING", 'what a result such as <0.1 means: "limit" (0.1), "half" (0.05) or "missing"'),
}
REPEATED_VALUES = {
    "missing": ("[COLUMN=]MARKER", "a further marker for missing values, as in --missing=-200 or --missing chol=0"),
    "rename": ("OLD=NEW", "the federation's name for a column"),
    "factor": ("COLUMN=NUMBER", "converts a column's unit, as in --factor zurich:chol=38.67"),
}
LISTS = {
    "accept": ("A,B", 'the values of these columns are as they should be, so do not stop for them; or "all"'),
    "drop": ("A,B", "leave out these columns of the file"),
    "names": ("A,B", "the column names of a file without a header"),
}


def parser() -> ArgumentParser:
    root = ArgumentParser(prog="securefedyj", description="Gaussianise features across hospitals without pooling them.")
    root.add_argument("--version", action="version", version=version("securefedyj"))
    commands = root.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _one_machine(commands)
    _recipe(_group(commands, "recipe", "draft a recipe, or check one"))
    _export(commands)
    _federation(commands)
    return root


def _one_machine(commands: Any) -> None:
    demo = _command(commands, "demo", "demo:demo", "run on scikit-learn's breast cancer table, beside the pooled fit")
    demo.add_argument("--out", type=Path, metavar="DIR", help="keep the outputs here")
    run = _command(commands, "run", "run:run", "fit on a real Prefect server, S3 server and one worker per file")
    simulate = _command(commands, "simulate", "simulate:simulate", "fit by the same protocol, in one process")
    for command in (run, simulate):
        command.add_argument("files", nargs="+", metavar="FILE", help="one table per center, as FILE or NAME=FILE")
        command.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the parameters and features")
        command.add_argument("--no-report", dest="report", action="store_false", help="write no HTML report")
        command.add_argument(
            "--max-abs", type=float, default=DEFAULT_MAX_ABS, metavar="X", help="bound on |x|, a power of ten (1e18)"
        )
        command.add_argument(
            "--policy", type=Path, metavar="FILE", help="apply this center.toml's [policy] at all centers"
        )
        _terms(command)
    for command in (run, demo):
        command.add_argument("--keep", action="store_true", help="leave the stack and its UI up, until Ctrl-C")

    apply = _command(commands, "apply", "apply:apply", "transform one table with stored parameters")
    apply.add_argument("params", type=Path, metavar="PARAMS", help="a params.json")
    apply.add_argument("file", type=Path, metavar="FILE", help="the table")
    apply.add_argument("--out", type=Path, required=True, metavar="FILE", help="its suffix sets the format")
    apply.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report on this table")
    apply.add_argument(
        "--adapt", type=Path, metavar="FILE", help="adapt `harmonize` to this table's site, and keep those parameters"
    )
    apply.add_argument("--inverse", action="store_true", help="undo the transform")
    for command in (run, simulate, apply):
        command.add_argument("--format", choices=["csv", "parquet"], help="default: Parquet for Parquet, else CSV")
        command.add_argument("--clip", type=float, metavar="Z", help="bound the standardised values to ±Z")
        add_reading(command)


def _recipe(recipe: Any) -> None:
    init = _command(recipe, "init", "recipe:init", "print a commented draft of a recipe, from one local table")
    init.add_argument("file", type=Path, metavar="FILE", help="the table")

    check = _command(recipe, "check", "recipe:check", "list a recipe's problems, and what a fit would publish")
    check.add_argument("recipe", type=Path, metavar="RECIPE", help="a recipe file")
    check.add_argument("file", type=Path, nargs="?", metavar="FILE", help="a local table to try it on")
    private = check.add_argument_group("with [privacy]", "The error to expect is estimated from FILE.")
    private.add_argument("--rows", type=int, metavar="N", help="of all centers together (default: FILE's at each)")
    private.add_argument("--centers", type=int, default=4, metavar="M", help="how many there are (default: 4)")

    for command in (init, check):
        command.set_defaults(clip=None)
        add_reading(command)


def _export(commands: Any) -> None:
    export = _command(commands, "export", "export:export", "write stored parameters as an ONNX model or as SQL")
    export.add_argument("params", type=Path, metavar="PARAMS", help="a params.json")
    export.add_argument("--to", required=True, choices=["onnx", "sql"], help="SQL is for DuckDB and PostgreSQL")
    export.add_argument("--out", type=Path, metavar="FILE", help="default for SQL: standard output")
    export.add_argument("--table", metavar="NAME", help="for SQL: the table with the raw columns")
    export.add_argument("--schema", metavar="NAME", help="for SQL: that table's schema")
    export.add_argument(
        "--keep", type=names, action="extend", metavar="A,B", help="for SQL: also select these, such as an id"
    )
    export.add_argument(
        "--columns",
        type=names,
        action="extend",
        metavar="A,B",
        help="for SQL: the table's columns, where it spells them otherwise than the fit or lacks an optional one",
    )
    export.add_argument("--dialect", choices=["duckdb", "postgresql"], help="for SQL; default: both")


def _federation(commands: Any) -> None:
    _center(_group(commands, "center", "set up, serve and audit a hospital's worker"))
    _coordinator(_group(commands, "coordinator", "set up and serve the coordinator"))
    _roster(_group(commands, "roster", "build, show and check the list of members"))

    fit = _command(commands, "fit", "coordinator:fit", "start a fit in a real federation, and follow it")
    fit.add_argument("dataset", help="its name in every center's center.toml")
    _terms(fit)
    _config(fit, "coordinator")
    check = _command(commands, "check", "check:check", "test a center, or the whole federation, before a run")
    check.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all")
    check.add_argument("--config", type=Path, help="center.toml or coordinator.toml (default: the one found here)")
    check.add_argument(
        "--recipe",
        type=Path,
        metavar="FILE",
        help="check under it (default: the last job's, or at a center the last approved)",
    )
    verify = _command(commands, "verify", "verify:verify", "check that every member signed a params.json")
    verify.add_argument("parameters", type=Path, metavar="PARAMS", help="the params.json of a federated fit")
    verify.add_argument("--roster", type=Path, required=True, metavar="FILE", help="the roster that you trust")
    verify.add_argument("--certificate", type=Path, metavar="FILE", help="default: certificate.json beside PARAMS")


def _init(commands: Any, role: str) -> ArgumentParser:
    init = _command(commands, "init", f"site:init_{role}", f"make a key and a commented {role}.toml")
    init.add_argument("--dir", type=Path, default=Path(), help="where to put them (default: here)")
    init.add_argument("--prefect-api-url", default="http://127.0.0.1:4200/api", metavar="URL", help="(%(default)s)")
    init.add_argument("--mailbox", default="s3://securefedyj-mailbox", metavar="S3_URL", help="(%(default)s)")
    init.add_argument("--endpoint-url", metavar="URL", help="the mailbox's S3 service, unless it is AWS")
    return init


def _center(commands: Any) -> None:
    _init(commands, "center").add_argument("name", help="the center's name in the roster")
    _config(_command(commands, "serve", "center:serve", "take part in jobs until stopped"), "center")
    audit = _command(commands, "audit", "center:audit", "print the audit log, and check that it is whole")
    audit.add_argument("--json", action="store_true", help="every entry in full, one to a line")
    _config(audit, "center")

    summary = "show what a recipe, or a job that was refused or put off, would publish, and approve it"
    approve = _command(commands, "approve", "approve:approve", summary)
    approve.add_argument("file", nargs="?", type=Path, metavar="RECIPE", help="default: the refused jobs that wait")
    approve.add_argument(
        "--dataset", dest="datasets", action="append", metavar="NAME", help="only this one; repeatable (default: all)"
    )
    _terms(approve)
    approve.add_argument("--yes", "-y", action="store_true", help="do not ask; without a terminal, nothing is asked")
    other = approve.add_mutually_exclusive_group()
    other.add_argument("--id", help="approve this one of the refused jobs")
    other.add_argument("--list", action="store_true", help="show what is approved and what waits, and change nothing")
    other.add_argument("--withdraw", metavar="ID", help="take back an approval, or dismiss a refused job")
    _config(approve, "center")

    purge = _command(commands, "purge", "center:purge", "erase a dataset's features, reports and working copies")
    purge.add_argument("dataset", help="its name in center.toml")
    purge.add_argument(
        "--version",
        dest="versions",
        action="append",
        metavar="VERSION",
        help="only this version, or only this folder of later rows; repeatable (default: all)",
    )
    _config(purge, "center")

    erase = _command(commands, "erase", "center:erase", "erase one patient from all of a dataset's versions")
    erase.add_argument("dataset", help="its name in center.toml")
    erase.add_argument("--id", required=True, help="the patient's id, which is not recorded")
    erase.add_argument("--column", metavar="NAME", help="the column of the ids (default: the one that stands out)")
    erase.add_argument("--anyway", action="store_true", help="go on even if no row has this id")
    erase.add_argument("--readmit", action="store_true", help="erase nothing, and let later jobs take this id again")
    _config(erase, "center")


def _coordinator(commands: Any) -> None:
    _init(commands, "coordinator")
    _config(_command(commands, "serve", "coordinator:serve", "run scheduled and UI runs until stopped"), "coordinator")
    summary = "add the rule that expires leftover messages to the mailbox's bucket, beside its other rules"
    _config(_command(commands, "set-expiry", "site:set_expiry", summary), "coordinator")


def _roster(commands: Any) -> None:
    build = _command(commands, "build", "site:build_roster", "make the roster from every member's public entry")
    build.add_argument("entries", nargs="+", type=Path, metavar="ENTRY", help="the coordinator's and each center's")
    build.add_argument("--threshold", type=int, metavar="T", help="how many parties may collude (default: the most)")
    build.add_argument("--out", type=Path, default=Path("roster.json"), metavar="FILE", help="(%(default)s)")
    show = _command(commands, "show", "site:show_roster", "list the members and fingerprints")
    check = _command(commands, "check", "site:check_roster", "check a roster against what you know")
    check.add_argument("--fingerprint", help="the roster's fingerprint, as the other members read it to you")
    check.add_argument("--entry", type=Path, action="append", default=[], help="an entry that must be in it")
    for command in (show, check):
        command.add_argument("roster", nargs="?", type=Path, default=Path("roster.json"), help="(%(default)s)")


def _terms(command: ArgumentParser) -> None:
    listed: dict[str, Any] = {"type": names, "action": "extend", "metavar": "A,B"}
    command.add_argument("--recipe", type=Path, metavar="FILE", help="default: Yeo-Johnson for every number")
    command.add_argument("--columns", **listed, help="fit only these (default: all numeric columns)")
    command.add_argument("--exclude", **listed, help="leave these as they are")
    command.add_argument("--no-standardize", dest="standardize", action="store_false", help="leave out the scaling")
    command.add_argument("--exact", action="store_true", help="publish every digit (default: those the data support)")


def add_reading(command: ArgumentParser) -> None:
    group = command.add_argument_group(
        "reading tables",
        "Needed only where a file is ambiguous. A flag can be repeated, and a value that starts with CENTER: is for "
        "that center alone, as in --encoding tokyo:cp932.",
    )
    for option, (placeholder, meaning) in (REPEATED_VALUES | LISTS | SINGLE_VALUES).items():
        flag = f"--{option.replace('_', '-')}"
        group.add_argument(flag, action="append", default=[], metavar=placeholder, help=meaning)
    group.add_argument("--strip-flags", action="store_true", help="read a result such as 12.1 H as 12.1")
    group.add_argument("--transposed", action="store_true", help="rows are variables, and columns are samples")


def names(text: str) -> list[str]:
    """Comma-separated; a name that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row if name.strip()]


def _command(commands: Any, name: str, handler: str, summary: str) -> ArgumentParser:
    command: ArgumentParser = commands.add_parser(
        name, help=summary, description=summary[0].upper() + summary[1:] + "."
    )
    command.set_defaults(handler=handler)
    return command


def _group(commands: Any, name: str, summary: str) -> Any:
    return _command(commands, name, "", summary).add_subparsers(title="commands", required=True, metavar="COMMAND")


def _config(command: ArgumentParser, role: str) -> None:
    default = Path("center.toml") if role == "center" else None  # the coordinator's can come from the environment
    command.add_argument("--config", type=Path, default=default, metavar="FILE", help=f"default: {role}.toml")
