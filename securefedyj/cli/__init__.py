"""The `securefedyj` command. `arguments` defines it; each other module carries out some of its commands."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from securefedyj.cli.arguments import parser
from securefedyj.infra.local.processes import unwind_on_termination
from securefedyj_core.errors import SecureFedYJError

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> NoReturn:
    arguments = parser().parse_args(argv)
    unwind_on_termination()
    try:
        module, function = arguments.handler.split(":")  # imported late, so that --help is quick
        sys.exit(getattr(import_module(f"{__name__}.{module}"), function)(arguments))
    except SecureFedYJError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:  # as in a center's own, smaller install
        sys.exit(
            f"error: this command needs {error.name}, which is not installed. Run `pip install .` in the checkout."
        )
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(INTERRUPTED)
