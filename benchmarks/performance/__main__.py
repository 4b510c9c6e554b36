"""python -m benchmarks.performance [PART ...] prints the figures of docs/performance.md. It needs Linux."""

import argparse
from contextlib import ExitStack

from threadpoolctl import threadpool_limits

from securefedyj.infra.local.processes import unwind_on_termination

from . import in_process, through_the_stack
from .bench import Bench
from .fresh_clone import fresh_clone

USUAL = {
    "tall": in_process.tall,
    "recipe": in_process.recipe,
    "wide_simulated": in_process.wide,
    "fifty": in_process.fifty,
    "wide": through_the_stack.wide,
    "heart": through_the_stack.heart,
    "requests": through_the_stack.requests,
    "folds": through_the_stack.folds,
    "genome": through_the_stack.genome,
    "rows": through_the_stack.rows,
}
ON_REQUEST = {
    "hundred": in_process.hundred,
    "mpyc": in_process.beside_mpyc,
    "fifty_workers": through_the_stack.fifty_workers,
}
FRESH_CLONE = "fresh_clone"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.performance", description=__doc__)
    others = [*ON_REQUEST, FRESH_CLONE]
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"by default {', '.join(USUAL)}; on request {', '.join(others)}"
    )
    parser.add_argument("--quick", action="store_true", help="small tables, to check that the parts run")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*USUAL, *others}:
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = parse()
    unwind_on_termination()
    if FRESH_CLONE in options.parts:
        fresh_clone()  # first, because the stack replaces this process's environment
    with ExitStack() as cleanup, threadpool_limits(1):
        bench = Bench(cleanup, options.quick)
        for name in options.parts or USUAL:
            if name != FRESH_CLONE:
                (USUAL | ON_REQUEST)[name](bench)


if __name__ == "__main__":
    main()
