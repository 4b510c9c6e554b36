"""Where a table's columns are in a fitted recipe, and which columns its output has, in which order."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from securefedyj_core.errors import InputError, listed
from securefedyj_core.names import match
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.observing import Inputs


class OutputColumn(NamedTuple):
    name: str
    passed: str | None = None  # the table's column that passes through. With None it is computed, or all missing


def locate(fitted: FittedRecipe, inputs: Inputs, columns: Collection[str]) -> dict[str, str]:
    """The table's own name for each column that the fit knows. Refuses a table that lacks one of the `inputs`."""
    own_names = match(dict.fromkeys([*fitted.columns, *fitted.recipe.columns]), columns)
    own_names = match(fitted.recipe.split_columns, columns) | own_names
    optional = {name for name, column in fitted.columns.items() if column.settings.optional}
    lacking = [name for name in dict.fromkeys(inputs.numbers + inputs.texts) if name not in own_names]
    if required := [name for name in lacking if name not in optional]:
        verb = "is" if len(required) == 1 else "are"
        raise InputError(
            f"the fitted {listed('column', required)} {verb} missing. Add it (it may be empty), or rename it."
        )
    return own_names


def layout(
    fitted: FittedRecipe, columns: Sequence[str], own_names: Mapping[str, str], kept: Collection[str] = ()
) -> list[OutputColumn]:
    """`kept` are columns that the center passes through whatever the recipe says."""
    federation_names = {own: name for name, own in own_names.items() if name in fitted.columns}
    named = {own_names[name]: name for name in fitted.recipe.columns if name in own_names}
    runs = iter(_runs(fitted, own_names, columns))
    outputs = [output for name in next(runs) for output in _outputs_of(fitted, name, own_names, kept)]
    for own in columns:
        if own in federation_names:
            outputs += [output for name in next(runs) for output in _outputs_of(fitted, name, own_names, kept)]
        elif own not in named:
            outputs.append(OutputColumn(own, own))
        elif fitted.recipe.columns[named[own]].kind != "drop" or own in kept:
            outputs.append(OutputColumn(named[own], own))
    for name, keys in fitted.recipe.columns.items():
        if keys.kind == "passthrough" and keys.optional and name not in own_names and name not in fitted.columns:
            outputs.append(OutputColumn(name))

    for name, count in Counter(output.name for output in outputs).items():
        if count > 1:
            raise InputError(
                f'the table has a column "{name}", and the recipe makes a feature of that name. Rename it.'
            )
    return outputs


def _runs(fitted: FittedRecipe, own_names: Mapping[str, str], columns: Sequence[str]) -> list[list[str]]:
    """The fit's columns in its own order, so that every center has the same matrix, cut into runs.

    The first run goes before all else. Each further one takes the place of one column of the table,
    and holds a column that the table has, with the absent ones that follow it.
    """
    order = list(fitted.columns)
    if fitted.recipe.in_place:
        position_of = {own: position for position, own in enumerate(columns)}
        order.sort(key=lambda name: position_of.get(own_names.get(name, ""), len(columns)))
    runs: list[list[str]] = [[]]
    for name in order:
        if name in own_names:
            runs.append([])
        runs[-1].append(name)
    return runs


def _outputs_of(
    fitted: FittedRecipe, name: str, own_names: Mapping[str, str], kept: Collection[str]
) -> list[OutputColumn]:
    column, own = fitted.columns[name], own_names.get(name)
    if fitted.recipe.in_place and not column.is_fitted:
        return [OutputColumn(name)]  # as its numbers, with markers missing
    passes = own in kept or (column.settings.passes_through and column.is_fitted)
    return [OutputColumn(name, own)] * passes + [
        OutputColumn(feature.name) for feature in fitted.features.get(name, ())
    ]
