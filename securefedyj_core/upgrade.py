"""From what earlier releases stored to today's form, on plain values. The files in `state` have `guards/upgrade.py`.

A format whose newer version only added optional keys needs nothing here.
"""

from typing import Any

RETIRED_RULES = ("least_distinct", "most_digits")  # of a [policy]. Rounding and approval now do their work
_UNFITTED = ("empty", "withheld", "dropped")


def upgraded_parameters(document: dict[str, Any]) -> dict[str, Any]:
    """A valid params.json of version 1 or 2, as version 3.

    Version 1 has Yeo-Johnson's parameters by column. Version 2 adds the recipe, all other findings, and the folds.
    Both hold exact fits, or private ones, and say by a column's status alone whether it passed the guards.
    """
    upgraded = document | {"format_version": 3}
    recipe = _recipe_of_version_1(document["columns"]) if document["format_version"] == 1 else document["recipe"]
    if upgraded.pop("passes_unfitted_through", True):
        recipe = recipe | {"in_place": True}
        upgraded["columns"] = {
            name: {"passes": entry["status"] not in _UNFITTED} | entry for name, entry in document["columns"].items()
        }
    return upgraded | {"recipe": recipe, "exact": recipe.get("privacy") is None}


def _recipe_of_version_1(columns: dict[str, dict[str, Any]]) -> dict[str, Any]:
    fitted = [name for name, entry in columns.items() if entry["status"] not in _UNFITTED]
    unscaled = [name for name in fitted if columns[name]["std"] is None]
    if fitted and unscaled == fitted:
        return {"numbers": {"scale": "none"}}
    return {"columns": {name: {"scale": "none"} for name in unscaled}}


def upgraded_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a pickled `ExpYJ`. The first release knew one method, and no λ that was set by hand."""
    if "statuses_" not in state:
        return state
    return {"_methods": ["yeo-johnson"] * len(state["statuses_"]), "_fitted_lambdas": state["lambdas_"].copy()} | state
