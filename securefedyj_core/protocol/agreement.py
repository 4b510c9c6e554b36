"""From a job and all parties' declarations to one plan. Every party works it out by itself."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from securefedyj_core.bounds import Bounds
from securefedyj_core.errors import InputError, PolicyError, listed
from securefedyj_core.levels import Level, canonical
from securefedyj_core.names import match
from securefedyj_core.privacy.fit import with_default_clip
from securefedyj_core.protocol.columns import Kind, Selection, optional_columns, select
from securefedyj_core.protocol.confirmation import HOW_TO_APPROVE
from securefedyj_core.protocol.declaration import Declaration, DeclaredColumns, Rules
from securefedyj_core.protocol.job import Job
from securefedyj_core.recipe.document import ColumnKeys, RecipeDocument, plain_recipe, settings_of, with_clip
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.problems import problems_of_column
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.splitting import with_centers
from securefedyj_core.records import canonical_json
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps.settings import ColumnSettings


@dataclass(frozen=True)
class Agreement:
    plan: Plan
    selection: Selection
    digest: bytes  # of the declarations and the plan. The session's history and the certificate both hold it
    centers: tuple[str, ...]  # those with data
    counters: dict[str, int]  # for each of them, the highest count of fits that any member remembers

    def with_labels(self, plan: Plan) -> "Agreement":
        """`plan` is its own, with the labels that the fit has found. They name features, which may now clash."""
        _check_plan(plan, self.selection)
        return replace(self, plan=plan)


def agree(job: Job, threshold: int, statements: Mapping[str, bytes]) -> Agreement:
    declared = {name: Declaration.parse(text, f"The declaration of {name}") for name, text in statements.items()}
    rules = {name: declaration.rules for name, declaration in declared.items()}
    offers = {name: declaration.offer for name, declaration in declared.items() if declaration.offer}
    _check_members(rules, len(offers))

    selection = select_for(job, offers)
    recipe = job.recipe or plain_recipe(job.standardize)
    recipe = with_centers(recipe, tuple(offers), len(selection.chosen))
    terms = Terms(
        Bounds(job.max_abs),
        job.candidates * (1 + recipe.folds),  # so that folds add bytes, and no rounds
        threshold,
        least_count=max(own.least_count for own in rules.values()),
        least_tail=max(own.least_tail for own in rules.values()),
        exact=job.is_exact,
    )
    # What all centers do alike when they read and write belongs in the parameters, so that serving equals training.
    clip, *other_clips = {offer.clip for offer in offers.values()}
    if clip is not None and not other_clips:
        recipe = with_clip(recipe, clip)
    plan = Plan(with_default_clip(recipe), tuple(selection.chosen), terms)
    plan = replace(plan, recipe=_with_common_markers(plan, selection, offers.values()))
    _check_plan(plan, selection)

    digest = hashlib.sha256(canonical_json([dict(statements), plan.names, plan.recipe.as_dict(), terms])).digest()
    counters = {name: max(other.counters.get(name, 0) for other in declared.values()) for name in offers}
    return Agreement(plan, selection, digest, tuple(offers), counters)


def declared_part(request: Request, offer: DeclaredColumns) -> DeclaredColumns:
    """Optional columns are not declared, so that nobody learns who lacks them."""
    offer = offer.without(list(match(optional_columns(request), offer.kinds).values()))
    return _whatever_the_cells(request, offer) if request.privacy else offer


def _whatever_the_cells(request: Request, offer: DeclaredColumns) -> DeclaredColumns:
    """A private fit hears that a column is text only where it must: as its type, or because nothing names it."""
    decisive = {*request.asked_as_numbers(offer.kinds), *request.left_to_their_kind(offer.kinds)}
    kinds: dict[str, Kind] = {}
    for name, kind in offer.kinds.items():
        is_told = kind == "protected" or (kind == "text" and name in decisive)
        kinds[name] = kind if is_told else "numeric"
    return offer.model_copy(update={"kinds": kinds, "reasons": {}})


def select_for(request: Request, offers: Mapping[str, DeclaredColumns]) -> Selection:
    offers = {name: declared_part(request, offer) for name, offer in offers.items()}
    kinds = {name: offer.kinds for name, offer in offers.items()}
    return select(request, kinds, {name: offer.reasons for name, offer in offers.items()})


def check_grouping(center: str, request: Request, plan: Plan, offer: DeclaredColumns) -> None:
    """Each center checks its own, since the column may be optional."""
    for name in plan.grouping:
        own = match([name], offer.kinds).get(name)
        if own is None and not match([name], optional_columns(request)):
            raise InputError(
                f'column "{name}" is missing, which `by` of `describe` names. Check the name.', party=center
            )
        if own and offer.kinds[own] == "protected":
            refusal = f'column "{name}" may not be described under its policy. Leave out `by` of `describe`.'
            raise PolicyError(refusal, party=center)


def _check_members(rules: Mapping[str, Rules], centers: int) -> None:
    if unapproved := [name for name, own in rules.items() if not own.is_approved]:
        names = listed("center", unapproved, most=len(unapproved))
        raise PolicyError(f"The job's terms are not approved at {names}. {HOW_TO_APPROVE}")
    for name, own in rules.items():
        if centers < own.least_centers:
            raise PolicyError(
                f"its policy asks for {own.least_centers} centers with data, and there are {centers}. "
                "Add centers, or ask it to lower `least_centers`.",
                party=name,
            )
    if centers < 2:
        raise InputError("A federated fit needs two centers with data. For one table, use securefedyj.ExpYJ.")


def _check_plan(plan: Plan, selection: Selection) -> None:
    for name, settings in {id(it): (name, it) for name, it in reversed(plan.column_settings.items())}.values():
        for problem in problems_of_column(settings):
            raise InputError(f'column "{name}": {problem}')
    dropped = {name for name, keys in plan.recipe.columns.items() if keys.kind == "drop"}
    taken = set(selection.skipped) - dropped
    for name in plan.names:
        for output in plan.definition.outputs(name):
            if output in taken:
                raise InputError(f'The recipe would give two columns named "{output}". Rename or drop one.')
            taken.add(output)


def _with_common_markers(plan: Plan, selection: Selection, offers: Iterable[DeclaredColumns]) -> RecipeDocument:
    """A marker of some centers only is not stored: at the others it may be a real value."""
    offers = list(offers)
    if not all(offer.missing or offer.column_missing for offer in offers):
        return plan.recipe
    recipe = plan.recipe
    for_all = _common([offer.missing for offer in offers])
    if new := _new_markers(for_all, settings_of(recipe)):
        numbers = recipe.numbers.model_copy(update={"missing": (recipe.numbers.missing or ()) + new})
        recipe = recipe.model_copy(update={"numbers": numbers})

    spellings = [match(selection.known, offer.kinds) for offer in offers]
    columns = dict(recipe.columns)
    for name, settings in replace(plan, recipe=recipe).column_settings.items():
        own = [
            offer.column_missing.get(names.get(name, ""), ()) for offer, names in zip(offers, spellings, strict=True)
        ]
        common = _common([offer.missing + markers for offer, markers in zip(offers, own, strict=True)])
        if new := _new_markers(common, settings):
            keys = columns.get(name, ColumnKeys())
            columns[name] = keys.model_copy(update={"missing": (keys.missing or ()) + new})
    return recipe.model_copy(update={"columns": columns})


def _common(markers: list[tuple[str, ...]]) -> list[str]:
    shared = set.intersection(*(set(map(canonical, own)) for own in markers))
    return [marker for marker in markers[0] if canonical(marker) in shared]


def _new_markers(markers: list[str], settings: ColumnSettings) -> tuple[Level, ...]:
    known = set(map(canonical, settings.missing + settings.levels))
    return tuple(dict.fromkeys(marker for marker in markers if canonical(marker) not in known))
