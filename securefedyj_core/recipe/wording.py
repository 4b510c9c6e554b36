"""In plain words: what a fit would publish, and what a finished one left out."""

from collections import defaultdict

from securefedyj_core.errors import listed
from securefedyj_core.names import match
from securefedyj_core.recipe.course import what_else_is_published
from securefedyj_core.recipe.document import members_of, plain_recipe, settings_of, written_settings
from securefedyj_core.recipe.fitted import FittedColumn, FittedRecipe
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.planner import every_statistic
from securefedyj_core.recipe.request import Request
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps.ask import IS_FILLED, QUARTILES
from securefedyj_core.steps.harmonize import Harmonize
from securefedyj_core.steps.scale import Scale

ANY_OTHER = "\0"  # stands for the numeric columns that a recipe does not name; before a group's name, for its own

WHY_UNFITTED = {
    "withheld": "withheld. A center's `least_count` or `least_tail` can cause that, and nobody learns which",
    "empty": "no center has a value",
    "dropped": "more rows lack it than `most_missing` allows",
}


def why_unfitted(column: FittedColumn) -> str:
    return "`keep` or `top` does not select it" if _is_unselected(column) else WHY_UNFITTED[column.status]


def _is_unselected(column: FittedColumn) -> bool:
    return column.status == "dropped" and column.found.get(IS_FILLED) is not False


def what_is_published(request: Request) -> list[str]:
    """For whoever approves the terms. It takes no table, so it covers any."""
    recipe = request.recipe or plain_recipe(request.standardize)
    own = written_settings(recipe, recipe.columns)
    everyones = [*own.values(), *(settings_of(recipe, group=group) for group in (None, *recipe.groups))]
    protected = dict.fromkeys(name for each in everyones for name in each.step(Harmonize).keys.protected)
    named = [name for name, settings in own.items() if settings.is_in_fit]
    named += [name for name in protected if not match([name], own)]
    subjects = {name: f'Of "{name}"' for name in named}
    groups = {}
    for group, keys in recipe.groups.items():
        members = members_of(recipe, group, named)
        groups[group] = keys.model_copy(update={"match": None, "columns": (*members, ANY_OTHER + group)})
        which = [f'named like "{keys.match}"'] * bool(keys.match)
        which += [f"not the {listed('column', keys.exclude, most=len(keys.exclude))}"] if keys.exclude else []
        which += [f"the {listed('column', keys.columns, most=len(keys.columns))}"] if keys.columns else []
        other = "other " * bool(members)
        subjects[ANY_OTHER + group] = f'Of every {other}column of the group "{group}" ({", and ".join(which)})'
    subjects[ANY_OTHER] = f"Of every {'other ' * bool(subjects)}numeric column"
    plan = Plan(recipe.model_copy(update={"groups": groups}), tuple(subjects), Terms(exact=request.is_exact))
    disclosures: dict[int, dict[str, None]] = defaultdict(dict)
    routine: dict[str, None] = {}
    for statistic in every_statistic(plan):
        for series, option in statistic.asked.items():
            words, is_routine = statistic.discloses(option)
            (routine if is_routine else disclosures[series.column])[words] = None

    for name in match(protected, named).values():
        disclosures[plan.index_of[name]]["as a protected column, its mean or shares, and its covariances"] = None

    lines = ["The names and kinds of this center's columns, but for the optional ones."]
    if routine and not recipe.privacy:
        lines[0] += f" For the guards and the rounding, of each fitted column: {'; '.join(routine)}."
    for column, (name, settings) in enumerate(written_settings(plan.recipe, plan.names).items()):
        published = "; ".join(disclosures[column]) or (
            "only what is said below" if settings.finds_levels else "nothing"
        )
        if recipe.privacy:
            published = "noisy histograms, and what follows from them" if name in plan.counted else "nothing"
        subject = subjects[name]
        if settings.valid:
            subject += f", using only values from {settings.valid[0]:g} to {settings.valid[1]:g}"
        if settings.missing:
            subject += f", leaving out {', '.join(map(repr, settings.missing))}"
        lines.append(f"{subject}: {published}.")
    if request.columns is not None:
        lines.append(f"Only of the {listed('column', request.columns, most=len(request.columns))}.")
    if request.exclude:
        lines.append(f"Nothing of the {listed('column', request.exclude, most=len(request.exclude))}.")
    if recipe.split and recipe.split.test:
        lines.append(f"All this leaves out the test rows, about {100 * recipe.split.test:g}% of all.")
    if recipe.split and recipe.split.is_by_center:
        lines.append(
            "The same again without each center. The differences show this center's own means, spreads and shares, "
            "about as well as the rounding allows, to every member and to whoever gets the parameters."
        )
    elif recipe.folds:
        shown = " The differences show each fold's statistics." if request.is_exact else ""
        lines.append(f"The same again without each of {recipe.folds} folds.{shown}")
    lines += what_else_is_published(plan, routine)
    if recipe.privacy:
        lines.append(f"All this is {recipe.privacy.guarantee}. The guards on counts and refits do not apply.")
        if recipe.privacy.columns:
            by = listed("column", recipe.privacy.columns)
            lines.append(f"A patient is named by the {by}, and counts with {recipe.privacy.most_rows} rows at most.")
    return lines


def what_is_uncertain(fitted: FittedRecipe) -> list[str]:
    """After a private fit. It follows from the noisy counts, so it may be told to anyone."""
    swamped = [name for name, column in fitted.columns.items() if column.found.get("is_swamped")]
    advice = (
        "too few values stand out of the noise for reliable parameters. Use more rows, fewer columns or a larger ε."
    )
    return [f"{listed('column', swamped)}: {advice}"] if swamped else []


def fate_of_unfitted(fitted: FittedRecipe) -> str:
    return "It passes through unchanged" if fitted.recipe.in_place else "It is left out of the features"


def what_was_left_out(fitted: FittedRecipe) -> list[str]:
    """One sentence for each reason why columns of the fit gave no feature, or not the one asked for.

    To drop columns is what `keep` and `top` are for, so that is told only where a group has none left.
    """
    consequence = fate_of_unfitted(fitted)
    groups: dict[str, list[str]] = defaultdict(list)
    with_features = {column.settings.group for column in fitted.columns.values() if column.is_fitted}
    for name, column in fitted.columns.items():
        if _is_unselected(column) and column.settings.group in with_features:
            continue
        if not column.is_fitted:
            groups[f"{why_unfitted(column)}. {consequence}."].append(name)
        elif column.settings.finds_levels and not fitted.labels[name].labels:
            groups["no label has `least_count` patients, so its features say nothing. List its `levels`."].append(name)
        elif _has_no_spread(column):
            advice = "Try more `digits`." if fitted.is_exact else 'Try scale = "standard".'
            groups[f"the quantiles that should scale it are equal, so it is only shifted. {advice}"].append(name)
        for number, fold in enumerate(fitted.folds):
            if column.is_fitted and not fold[name].is_fitted and not _is_unselected(fold[name]):
                groups[f"without fold {number}, {WHY_UNFITTED[fold[name].status]}. {consequence} there."].append(name)
    return [f"{listed('column', names)}: {reason}" for reason, names in groups.items()]


def what_was_skipped(fitted: FittedRecipe, only_with_advice: bool = False) -> list[str]:
    """One sentence for each reason why columns of the tables were not in the fit."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, (reason, advice) in fitted.skipped.items():
        if advice or not only_with_advice:
            groups[f"{reason}. {advice}".rstrip()].append(name)
    return [f"{listed('column', names)}: not fitted, because {reason}" for reason, names in groups.items()]


def _has_no_spread(column: FittedColumn) -> bool:
    scale = column.settings.step(Scale).scale
    if scale == "robust" and column.quantiles.keys() >= set(QUARTILES):
        return column.quantiles[QUARTILES[0]] == column.quantiles[QUARTILES[-1]]
    return scale == "range" and column.clamp is not None and column.clamp[0] == column.clamp[1]
