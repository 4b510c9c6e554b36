"""From the flags that say what a fit computes, to a request."""

from argparse import Namespace

from securefedyj.recipe import as_document
from securefedyj_core.recipe.request import Request


def request_of(arguments: Namespace) -> Request:
    terms = {"columns": arguments.columns, "exclude": arguments.exclude or (), "standardize": arguments.standardize}
    return Request.parse(terms | {"recipe": as_document(arguments.recipe), "exact": arguments.exact}, "The job")
