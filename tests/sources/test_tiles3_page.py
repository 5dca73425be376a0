"""The rows of docs/tiles3.md that the tests of Tiles do not cover already."""

import numpy as np

from tests.features.reference import compute_tiles3_cells, is_one_to_one
from valuecast.features import Tiles

LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.6, 0.07])
STATES = np.random.default_rng(0).uniform(LOW, HIGH, (300, 2))


def test_tiles_match_tiles3_with_integer_action():
    actions = np.arange(300) % 3
    features = Tiles([*LOW, 0], [*HIGH, 2], tiles=8, tilings=8, integer=[False, False, True])
    cells = [
        [(*cell, action) for cell in compute_tiles3_cells(state, LOW, HIGH, 8, 8)]
        for state, action in zip(STATES, actions, strict=True)
    ]
    assert is_one_to_one(features.indices(np.column_stack([STATES, actions])), cells)


def test_tiles_match_tiles3_without_offset():
    widths = (HIGH - LOW) / 8
    low = np.floor(LOW / widths) * widths
    cells = [compute_tiles3_cells(state, 0, widths, 1, 8) for state in STATES]
    assert is_one_to_one(Tiles(low, low + 9 * widths, tiles=9).indices(STATES), cells)
