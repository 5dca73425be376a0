"""Computing values: with little Python overhead for one state, and in threads for many."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from valuecast.features import FeatureMap
from valuecast.learners.base import ValueSource
from valuecast.models.steps import Shape, get_state_normalizer
from valuecast.validation import Floats, as_numbers, as_states, map_state_chunks

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_CHUNK_SIZE = 2**18
"""The approximate count of numbers in a thread's chunk: enough to amortize acquiring the GIL."""


def get_output_columns(value_shape: Shape) -> slice | int:
    """The index of an estimate's columns that drops padding, and the axis for a scalar value."""
    return slice(*value_shape) if value_shape else 0


class ValueReader:
    """Thread-safe. It starts no threads of its own if the feature map runs a user's code."""

    def __init__(self, features: FeatureMap, estimate: ValueSource, value_shape: Shape) -> None:
        assert features.n_inputs is not None
        self.features, self.estimate, self.value_shape = features, estimate, value_shape
        self.width = width = features.n_inputs
        self._output_columns = get_output_columns(value_shape)
        row_size = width + features.n_dense + features.n_active + estimate.n_columns
        self._single_state_shapes = (width,), (1, width), () if width == 1 else None
        self._buffer_pool: list[tuple[Any, ...]] = []
        self._chunk_rows = max(_CHUNK_SIZE // row_size, 32)

    def compute_values(self, states: Any) -> Floats:
        """(n,), or (n, K)."""
        if type(states) is not np.ndarray or states.dtype not in _FLOATS:
            states = as_numbers(states, "states")
        if states.shape in self._single_state_shapes:
            try:
                buffers = self._buffer_pool.pop()
            except IndexError:
                buffers = self._allocate_buffers()
            state, normalize, fill, row, dense, active, columns, outputs = buffers
            state[...] = states
            if normalize(state):
                fill(row, dense, active)
                self.estimate.fill_values(dense, active, columns)
                value: Floats = outputs.copy()
                self._buffer_pool.append(buffers)
                return value
        if states.size > self._chunk_rows * self.width:
            return self._compute_chunked(states)
        rows = as_states(states, self.width)
        return np.ascontiguousarray(self._compute_rows(self.estimate.fill_values, rows))

    def _allocate_buffers(self) -> tuple[Any, ...]:
        row, columns = np.zeros((1, self.width)), np.zeros((1, self.estimate.n_columns))
        dense = np.zeros((1, self.features.n_dense))
        active = np.zeros((1, self.features.n_active), np.uint32)
        fill = self.features.unchecked_fill()
        outputs = columns[:, self._output_columns]
        return row[0], get_state_normalizer(), fill, row, dense, active, columns, outputs

    def _compute_rows(self, fill_values: Callable[..., None], rows: Floats) -> Floats:
        columns = np.empty((len(rows), self.estimate.n_columns))
        fill_values(*self.features.create_block(rows), columns)
        return columns[:, self._output_columns]

    def _compute_chunked(self, states: Floats) -> Floats:
        check = partial(as_states, width=self.width)
        if states.ndim == 1:
            states = check(states)
        fill_values, in_threads = self.estimate.create_reader(len(states))
        values = np.empty((len(states), *self.value_shape))

        def compute_chunk(checked: Floats, rows: slice) -> None:
            if values[0].size == self.estimate.n_columns:  # With no padding, write in place.
                columns = values[rows].reshape(len(checked), -1)
                fill_values(*self.features.create_block(checked), columns)
            else:
                values[rows] = self._compute_rows(fill_values, checked)

        in_threads = in_threads and not self.features.runs_users_code
        map_state_chunks(states, self._chunk_rows, check, compute_chunk, in_threads)
        return values
