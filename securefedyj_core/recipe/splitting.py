"""Places each row in the test set or in a fold, by a hash. So a patient stays on one side as the tables grow."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np

from securefedyj_core.arrays import Floats, Ints, Words, mixed
from securefedyj_core.bounds import MAX_COLUMNS
from securefedyj_core.errors import InputError
from securefedyj_core.levels import canonical
from securefedyj_core.recipe.document import MOST_FOLDS, RecipeDocument, SplitKeys
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.observing import Inputs, Labels, Observer, RawRows
from securefedyj_core.steps.ask import lacks_its_own_part
from securefedyj_core.steps.settings import ColumnSettings

TEST = -1
HALF_WORD = np.uint64(32)
HASHED_FLAG_WORDS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


def with_centers(recipe: RecipeDocument, centers: tuple[str, ...], columns: int) -> RecipeDocument:
    """The recipe of a fit, which says whom each of its folds leaves out."""
    if recipe.split is None:
        return recipe
    centers = centers if recipe.split.is_by_center else ()
    if len(centers) > MOST_FOLDS or columns * (1 + len(centers)) > MAX_COLUMNS:
        raise InputError(
            f'folds = "centers" takes at most {MOST_FOLDS} centers, and {MAX_COLUMNS:,} columns in all folds together. '
            "Give a number of folds, or choose fewer columns."
        )
    return recipe.model_copy(update={"split": recipe.split.model_copy(update={"centers": centers})})


class Splitter:
    """Stored parameters rely on this very hash: a change would move patients between the sides."""

    def __init__(
        self,
        split: SplitKeys,
        column_settings: Mapping[str, ColumnSettings],
        is_private: bool = False,
        center: str | None = None,
    ) -> None:
        """A private fit refuses no row: there, those that name no patient are placed together."""
        self._split, self._is_private = split, is_private
        self._is_hashed = bool(split.test) or not split.is_by_center
        # With no `by`, a row's own values name it.
        self._settings = column_settings if self._is_hashed and not split.columns else {}
        self._own_fold = split.centers.index(center) if center in split.centers else len(split.centers)
        self._own_inputs = Observer(self._settings).inputs
        self.inputs = self._own_inputs.joined(Inputs(texts=split.columns if self._is_hashed else ()))

    @classmethod
    def of(cls, fitted: FittedRecipe) -> "Splitter":
        if fitted.recipe.split is None:
            raise InputError("These parameters have no split. Fit with a [split] in the recipe.")
        if fitted.recipe.split.is_by_center and not fitted.own:
            raise lacks_its_own_part()
        column_settings = {name: column.settings for name, column in fitted.columns.items()}
        return cls(fitted.recipe.split, column_settings, fitted.privacy is not None, fitted.center)

    def places(self, raw: RawRows) -> Ints:
        """TEST for a test row, else its fold from 0. Under folds by center, a later site is past the last."""
        if not self._is_hashed:
            return np.full(raw.count, self._own_fold)
        hashes = mixed(self._of_ids(raw) if self._split.columns else self._of_values(raw))
        is_test = (hashes >> HALF_WORD) < self._split.test * 2**32
        folds = hashes.astype(np.uint32).astype(np.int64) % (self._split.fold_count or 1)
        return np.where(is_test, TEST, self._own_fold if self._split.is_by_center else folds)

    def _of_ids(self, raw: RawRows) -> Words:
        total = np.zeros(raw.count, np.uint64)
        for position, name in enumerate(self._split.columns):
            labels = raw.labels_of(name)
            if (labels.indices < 0).any() and not self._is_private:
                raise InputError(
                    f'column "{name}" places the rows, and one has no value there. Fill it, or remove the row.'
                )
            prefix = self._prefix(position)
            digests = b"".join(_digest(prefix + canonical(label)) for label in [*labels.distinct, ""])
            total += np.frombuffer(digests, "<u8")[labels.indices]
        return total

    def _of_values(self, raw: RawRows) -> Words:
        """In single precision, so that it does not matter which reader rounded the last digit."""
        values = self._hashed_values(raw)
        with np.errstate(over="ignore"):
            words = (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
        names = self._own_inputs.numbers + self._own_inputs.texts
        salts = np.frombuffer(b"".join(_digest(self._prefix(name.strip().casefold())) for name in names), "<u8")
        return np.where(np.isnan(values), salts[:, None], mixed(words ^ salts[:, None])).sum(axis=0, dtype=np.uint64)

    def _hashed_values(self, raw: RawRows) -> Floats:
        """The numbers, then the others. Apart from `Observer`, so that a new way to read a value moves no patient."""
        numbers, texts = self._own_inputs
        ranges = [self._settings[name].valid or (np.nan, np.nan) for name in numbers]
        lows, highs = np.array(ranges, float).reshape(-1, 2).T[:, :, None]
        values = raw.numbers_of(numbers)
        is_invalid = (values < lows) | (values > highs) | (np.isinf(values) & ~np.isnan(lows))
        positions = [_hashed_positions(raw.labels_of(name), self._settings[name]) for name in texts]
        return np.vstack([np.where(is_invalid, np.nan, values), *positions])

    def _prefix(self, column: int | str) -> str:
        return json.dumps([str(self._split.seed), column])


def _hashed_positions(labels: Labels, settings: ColumnSettings) -> Floats:
    if not settings.has_levels:
        return labels.mapped([0] * len(labels.distinct), np.nan)
    if settings.finds_levels:  # from the training rows, so no level can have a say in which those are
        return labels.mapped([int.from_bytes(_digest(canonical(label))[:3]) for label in labels.distinct], np.nan)
    known = {canonical(level): position for position, level in enumerate(settings.levels)} or HASHED_FLAG_WORDS
    return labels.mapped([known.get(canonical(label), np.nan) for label in labels.distinct], np.nan)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
