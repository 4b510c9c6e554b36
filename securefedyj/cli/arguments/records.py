"""The commands that act on what jobs have stored."""

from pathlib import Path
from typing import Any

from securefedyj.cli.arguments.building import add_command, add_config


def add_verify(commands: Any) -> None:
    verify = add_command(commands, "verify", "verify:verify", "check that every member signed a params.json")
    verify.add_argument("parameters", type=Path, metavar="PARAMS", help="the params.json of a federated fit")
    verify.add_argument("--roster", type=Path, required=True, metavar="FILE", help="the roster that you trust")
    verify.add_argument("--certificate", type=Path, metavar="FILE", help="default: certificate.json beside PARAMS")


def add_purge(center_commands: Any) -> None:
    purge = add_command(
        center_commands, "purge", "center:purge", "erase a dataset's features, reports and working copies"
    )
    purge.add_argument("dataset", help="its name in center.toml")
    purge.add_argument(
        "--version",
        dest="versions",
        action="append",
        metavar="VERSION",
        help="only this version, or only this folder of later rows; repeatable (default: all)",
    )
    add_config(purge, "center")

    erase = add_command(center_commands, "erase", "center:erase", "erase one patient from all of a dataset's versions")
    erase.add_argument("dataset", help="its name in center.toml")
    erase.add_argument("--id", required=True, help="the patient's id, which is not recorded")
    erase.add_argument("--column", metavar="NAME", help="the column of the ids (default: the one that stands out)")
    erase.add_argument("--anyway", action="store_true", help="go on even if no row has this id")
    erase.add_argument("--readmit", action="store_true", help="erase nothing, and let later jobs take this id again")
    add_config(erase, "center")
