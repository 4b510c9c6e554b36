"""A fitted recipe, applied to runs of rows. Training and serving both come through here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions.columns import Columns, Names, Run, positions
from securefedyj_core.expressions.operations import Clamp, Only, Power
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.layout import OutputColumn
from securefedyj_core.recipe.observing import Observed, Observer, RawRows, unlisted_cells, unlisted_refusal
from securefedyj_core.steps.ask import Feature
from securefedyj_core.steps.clip import Clip
from securefedyj_core.summaries.power.transform import FAR_OUT, Transform

ABSURD_Z = 10
ABSURD_REACHES = 30  # times the distance from the middle to the value at |z| = 3, in the column's own unit

Block = tuple[Columns, Names, list[int]]  # some columns of one expression, and their rows in an array
Counting = Callable[[str, Names, Ints], None]


class Applied(NamedTuple):
    observed: Observed  # of `Transformer.columns`
    outputs: Floats  # of `Transformer.outputs`
    run: Run


class Transformer:
    """`warn` hears once, by column, of values that land where they should not. `clip` bounds the scaled numbers.

    An unlisted value is refused. Unless `strict`, all features of its column are missing instead.
    """

    def __init__(
        self, fitted: FittedRecipe, warn: Callable[[str], None], clip: float | None = None, strict: bool = True
    ) -> None:
        if clip is not None and not clip > 0:
            raise InputError("clip must be a positive number, such as 10.")
        self.fitted = fitted = fitted if clip is None else fitted.with_clip(clip)
        self.columns, self._warn, self._is_strict = fitted.applied_columns, warn, strict
        self._observer = Observer({name: column.settings for name, column in self.columns.items()})
        self.inputs = self._observer.inputs
        self._definition, self._known = fitted.definition, fitted.known

        features = {name: fitted.features.get(name, []) for name in self.columns}
        if fitted.recipe.in_place:
            features |= {name: [Feature(name, self._definition.observed, name)] for name in fitted.passing_unfitted}
        self.outputs = [feature.name for own in features.values() for feature in own]
        self._features = features
        self._blocks = _blocks((feature.of, feature.column) for own in features.values() for feature in own)

        # Each column's last expression. Several features can start from it, and the report shows it.
        last = {name: fitted.last_expression(name) for name in self.columns}
        self.numbers = tuple(name for name in self.inputs.numbers if last[name])
        self._ends = _blocks((end, name) for name, end in last.items() if end)
        self._number_ends = _blocks((last[name] or self._definition.observed, name) for name in self.numbers)
        clips = [self.columns[name].settings.step(Clip).clip for name in self.numbers]
        self._widest_clip = max(clips) if clips and all(clips) else None

    def with_absent(self, outputs: Sequence[OutputColumn]) -> list[str]:
        """Also give the optional columns that would pass through, which this table lacks. Returns all the outputs."""
        self.outputs = list(dict.fromkeys([*self.outputs, *(name for name, passed in outputs if passed is None)]))
        return self.outputs

    def apply(self, raw: RawRows, count: Counting | None = None) -> Applied:
        """`count` hears how many values of each column each step touched."""
        observed = self._observer.observe(raw)
        if observed.unlisted and self._is_strict:
            raise self._refusal(raw, observed)
        if infinite := list(compress(self.columns, np.asarray(np.isinf(observed.values).any(axis=1)))):
            raise InputError(f"{listed('column', infinite)}: a value is infinite. Make it missing.")
        run = Run(self._known, self._warn, self._widest_clip, count, texts=raw.texts)
        run.keep(self._definition.observed, tuple(self.columns), observed.values)
        for end, names, _ in self._ends:
            if end is not self._definition.observed:
                run.keep(end, names, run.of(end, names))
        outputs = _gathered(self._blocks, lambda of, names, rows: run.of(of, names), len(self.outputs), raw.count)
        for name, is_unlisted in observed.unlisted.items():
            rows = positions([feature.name for feature in self._features[name]], self.outputs)
            outputs = outputs.copy()
            outputs[np.ix_(rows, np.flatnonzero(is_unlisted).tolist())] = np.nan
        return Applied(observed, outputs, run)

    def before_and_after(self, applied: Applied) -> tuple[Floats, Floats]:
        """Of `numbers`, with their gaps left open."""
        run, rows = applied.run, applied.outputs.shape[1]
        before = run.of(self._definition.observed, self.numbers) if self.numbers else np.empty((0, rows))
        after = _gathered(self._number_ends, lambda of, names, _: run.of(of, names), len(self.numbers), rows)
        return before, np.where(np.isnan(before), np.nan, after)

    def unscale(self, features: Floats) -> Floats:
        """The inverse, for `numbers`. What clamping, clipping and imputing lost stays lost."""
        if others := [name for name in self.numbers if name not in self.outputs]:
            raise InputError(f"The features cannot be turned back: the {listed('column', others)} is not among them.")
        run = Run(self._known, self._warn)
        return _gathered(
            self._number_ends, lambda of, names, rows: of.invert(run, names, features[rows]), *features.shape
        )

    def doubts(self, observed: Observed, is_bedside: bool) -> list[str]:
        """Of values that give a feature and may be wrong. In a cohort, a few invalid ones are what `valid` is for."""
        rows = positions(self.numbers, list(self.columns))
        values, rejected = observed.values[rows], observed.rejected[rows]
        expected = 0 if is_bedside else np.count_nonzero(~np.isnan(values), axis=1)
        doubts = []
        if invalid := list(compress(self.numbers, rejected > expected)):
            cause = "a value lies outside `valid`" if is_bedside else "most values lie outside `valid`"
            doubts.append(f"{listed('column', invalid)}: {cause}, which counts as missing. Check its unit.")
        absurd = {name for block in self._number_ends if is_bedside for name in self._absurd(block, values[block[2]])}
        if absurd:
            names = [name for name in self.numbers if name in absurd]
            doubts.append(f"{listed('column', names)}: a value lies far outside the fitted data. Check its unit.")
        return doubts

    def _absurd(self, block: Block, values: Floats) -> Iterable[str]:
        """By the raw value: winsorising, or a λ that flattens one tail, gives any value an ordinary z."""
        end, names, _ = block
        steps = list(end.history())
        power = next((each for each in steps if isinstance(each, Power)), None)
        if power is None or steps[-1] is not self._definition.observed:
            return []
        if not all(isinstance(each, Clamp | Only) for each in list(power.x.history())[:-1]):
            return []  # it is not of the raw values
        own = [self._known.value(power.parameters)[name] for name in names]
        scalings = [
            each if each.std else self.columns[name].standard or each for name, each in zip(names, own, strict=True)
        ]
        standard = Transform(scalings)
        with np.errstate(all="ignore"):
            x = np.log1p(values) if power.transformation == "log1p" else values
            z = np.abs(standard.forward(x))
            landmarks = standard.inverse(np.tile([0.0, -3, -2, -1, 1, 2, 3], (len(x), 1)))
            middle = landmarks[:, :1]
            reach = np.fmax.reduce(np.abs(landmarks - middle), axis=1, keepdims=True)
            is_far = (z > ABSURD_Z) | (np.abs(x - middle) > ABSURD_REACHES * reach)
        is_far &= values != 1  # which a rare flag has
        is_absurd: Bools = np.array([bool(each.std) for each in scalings]) & is_far.any(axis=1)
        if not isinstance(power.x, Clamp):  # then the transform has said so itself
            is_absurd &= ~(np.array([bool(each.std) for each in own]) & (z > FAR_OUT).any(axis=1))
        return compress(names, is_absurd)

    def _refusal(self, raw: RawRows, observed: Observed) -> InputError:
        column_settings = {name: self.columns[name].settings for name in observed.unlisted}
        refusals = [
            unlisted_refusal(name, it, unlisted_cells(raw.labels_of(name), it)) for name, it in column_settings.items()
        ]
        messages, details = zip(*refusals, strict=True)
        return InputError(" ".join(messages), "; ".join(details))


def _blocks(columns: Iterable[tuple[Columns, str]]) -> list[Block]:
    """Those of one expression are computed as one array."""
    rows: dict[Columns, dict[str, int]] = defaultdict(dict)
    for row, (of, name) in enumerate(columns):
        rows[of][name] = row
    return [(of, tuple(own), list(own.values())) for of, own in rows.items()]


def _gathered(blocks: list[Block], compute: Callable[..., Floats], count: int, length: int) -> Floats:
    """An array of `count` rows, with NaN in any that no block has."""
    if len(blocks) == 1 and len(blocks[0][2]) == count:
        return compute(*blocks[0])
    gathered = np.full((count, length), np.nan)
    for block in blocks:
        gathered[block[2]] = compute(*block)
    return gathered
