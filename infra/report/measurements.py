"""What the page draws from, gathered while a center's rows go through a fit. It holds values, and stays there."""

from collections import defaultdict
from dataclasses import replace

from securefedyj.infra.report.sample import Sample
from securefedyj.infra.report.shapes import Moments, Shapes
from securefedyj_core.expressions.columns import Columns, Names, OfEachColumn, positions
from securefedyj_core.expressions.matrices import Projected
from securefedyj_core.expressions.operations import SideBySide
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.transformer import Applied, Transformer
from securefedyj_core.steps.harmonize import Harmonized


class Measurements:
    """It keeps no expression, so that those of a table's partitions can be sent to their center and merged."""

    def __init__(self, transformer: Transformer) -> None:
        self.numbers = transformer.numbers
        self.shapes = Shapes(len(self.numbers))
        # Before and after, in pooled standard deviations from the pooled mean.
        self.harmonised = {names: (Moments(len(names)), Moments(len(names))) for names in _harmonised(transformer)}
        self.scores = [Sample(len(each.names[:2])) for each in projections(transformer.fitted)]

    def add(self, transformer: Transformer, applied: Applied) -> None:
        if not applied.outputs.shape[1]:
            return
        self.shapes.add(*transformer.before_and_after(applied))
        run = replace(applied.run, count=None)  # what the steps touched is counted already
        for names, operation in _harmonised(transformer).items():
            before, after = self.harmonised[names]
            before.add(run.of(operation.x, names))
            after.add(operation.adjusted(run, names))
        for projection, sample in zip(projections(transformer.fitted), self.scores, strict=True):
            sample.add(applied.outputs[positions(projection.names[:2], transformer.outputs)])

    def merge(self, other: "Measurements") -> None:
        self.shapes.merge(other.shapes)
        for names, (before, after) in other.harmonised.items():
            self.harmonised[names][0].merge(before)
            self.harmonised[names][1].merge(after)
        for sample, others in zip(self.scores, other.scores, strict=True):
            sample.merge(others)


def projections(fitted: FittedRecipe) -> list[Projected]:
    """One for each group with components."""
    expressions = dict.fromkeys(feature.of for own in fitted.features.values() for feature in own)
    return [each for each in expressions if isinstance(each, Projected)]


def _harmonised(transformer: Transformer) -> dict[Names, Harmonized]:
    def find() -> dict[Names, Harmonized]:
        columns = defaultdict(list)
        for name in transformer.numbers:
            if operation := _harmonising(transformer.fitted.definition.ends[name], name):
                columns[operation].append(name)
        return {tuple(names): operation for operation, names in columns.items()}

    return transformer.fitted.known.once(Harmonized, find)


def _harmonising(x: Columns, name: str) -> Harmonized | None:
    if isinstance(x, Harmonized):
        return x
    if isinstance(x, SideBySide):
        return _harmonising(next(part for part, own in x.parts if name in own), name)
    return _harmonising(x.x, name) if isinstance(x, OfEachColumn) else None
