"""The command with which a center approves a fit's terms."""

from pathlib import Path
from typing import Any

from securefedyj.cli.arguments.building import add_command, add_config
from securefedyj.cli.arguments.terms import add_terms


def add_approve(center_commands: Any) -> None:
    summary = "show what a recipe, or a job that was refused or put off, would publish, and approve it"
    approve = add_command(center_commands, "approve", "approve:approve", summary)
    approve.add_argument("file", nargs="?", type=Path, metavar="RECIPE", help="default: the refused jobs that wait")
    approve.add_argument(
        "--dataset", dest="datasets", action="append", metavar="NAME", help="only this one; repeatable (default: all)"
    )
    add_terms(approve)
    approve.add_argument("--yes", "-y", action="store_true", help="do not ask; without a terminal, nothing is asked")
    other = approve.add_mutually_exclusive_group()
    other.add_argument("--id", help="approve this one of the refused jobs")
    other.add_argument("--list", action="store_true", help="show what is approved and what waits, and change nothing")
    other.add_argument("--withdraw", metavar="ID", help="take back an approval, or dismiss a refused job")
    add_config(approve, "center")
