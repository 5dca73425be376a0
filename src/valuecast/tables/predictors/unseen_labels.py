"""Values for states with a label absent from training, under explicit features or a network.

A feature map has no cell for such a label, and all-zero indicators are outside what was learned.
So the label is marginalized out: the value is the mean over the labels of the training rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from valuecast.tables.columns.types import UNSEEN, CategoricalColumn, Column
from valuecast.validation import Flags, Floats

_SAMPLE_SIZE = 100
"""The maximum number of predictions for one state. Weights are multiples of its reciprocal."""
_FULL_WEIGHT_ROW_COUNT = 50
"""An unseen label is a draw from the labels, not from the rows, so labels have equal weights. A
label with fewer rows than this has less weight, because its value estimate is noisy."""


@dataclass(frozen=True)
class LabelFrequencies:
    columns: list[int]
    """The indices of the categorical columns in a state."""
    counts: list[list[int]]
    """For each of `columns`, the number of training rows with each label."""

    def __post_init__(self) -> None:
        for column, counts in zip(self.columns, self.counts, strict=True):
            if column < 0 or min(counts) < 0 or not 0 < sum(counts) < 2**53:
                raise ValueError(f"its label counts for column {column} are out of range")

    @classmethod
    def count(cls, states: Floats, columns: Sequence[Column]) -> Self:
        indices = [j for j, column in enumerate(columns) if isinstance(column, CategoricalColumn)]
        labels = (states[states[:, j] != UNSEEN, j].astype(int) for j in indices)
        return cls(indices, [np.bincount(column).tolist() for column in labels])

    def has_unseen(self, states: Floats) -> Flags:
        """Whether one state, or each row of `states`, has an unseen label."""
        return np.asarray((states[..., self.columns] == UNSEEN).any(axis=-1))

    def fill_unseen(self, states: Floats) -> Floats:
        """A copy of `states` in which label 0 replaces each unseen label."""
        filled = states.copy()
        filled[:, self.columns] = states[:, self.columns].clip(0)
        return filled

    def marginalize_unseen(self, predict: Callable[[Floats], Floats], states: Floats) -> Floats:
        """`predict(states)`, averaged over the training labels wherever a label is unseen."""
        if not self.columns or not (is_unseen := states[:, self.columns] == UNSEEN).any():
            return predict(states)
        values = np.zeros(len(states))
        patterns, pattern_indices = np.unique(is_unseen, axis=0, return_inverse=True)
        for index, pattern in enumerate(patterns):
            rows = np.flatnonzero(pattern_indices == index)
            completed, columns = states[rows], np.compress(pattern, self.columns)
            substitutes = np.unique(self._label_sample[:, pattern], axis=0, return_counts=True)
            for labels, count in zip(*substitutes, strict=True):
                completed[:, columns] = labels
                values[rows] += count / _SAMPLE_SIZE * predict(completed)
        return values

    @cached_property
    def _label_sample(self) -> Floats:
        """A Latin hypercube sample of the labels, with a column for each of `columns`."""
        rng, quantiles = np.random.default_rng(0), (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE
        totals = (np.minimum(counts, _FULL_WEIGHT_ROW_COUNT).cumsum() for counts in self.counts)
        labels = (total.searchsorted(quantiles * total[-1]) for total in totals)
        return np.column_stack([rng.permutation(column) for column in labels]).astype(float)
