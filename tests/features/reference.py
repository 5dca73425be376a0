"""Slow, obvious versions of what the feature maps compute."""

import math

import numpy as np


def as_dense(matrix):
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def compute_tiles3_cells(state, low, high, tiles, tilings, steps=None, wrap=False):
    """Each tiling's cell, by the arithmetic of Sutton's tiles3, where `steps` is 1, 3, 5, ..."""
    width = len(state)
    tiles, wrap = np.broadcast_to(tiles, width), np.broadcast_to(wrap, width)
    quantised = [math.floor(x * tilings) for x in (state - low) / (high - low) * tiles]
    steps = steps or range(1, 2 * width, 2)
    cells = []
    for t in range(tilings):
        cell = np.array([(q + t * c) // tilings for q, c in zip(quantised, steps, strict=True)])
        cells.append((t, *np.where(wrap, cell % tiles, cell)))
    return cells


def is_one_to_one(indices, cells):
    """Whether indices and cells correspond one to one."""
    pairs = {
        pair for row in zip(indices.tolist(), cells, strict=True) for pair in zip(*row, strict=True)
    }
    return len(pairs) == len({index for index, _ in pairs}) == len({cell for _, cell in pairs})


def look_up_cells(edges, states):
    """Indices found by looking states up in `cell_edges()`."""
    columns, start = [], 0
    for tiling in edges:
        sides = [len(cuts) - 1 for cuts in tiling]
        cell = [np.digitize(x, cuts) - 1 for cuts, x in zip(tiling, states.T, strict=True)]
        columns.append(start + np.ravel_multi_index(cell, sides))
        start += math.prod(sides)
    return np.column_stack(columns)


def count_outside_states(features, states):
    rows = features.as_rows(states)
    prepared = features.prepare(rows)
    block = (
        np.empty((len(rows), prepared.n_dense)),
        np.empty((len(rows), prepared.n_active), np.uint32),
    )
    return prepared.fill(rows, *block)
