"""Allocating the arrays of `Weights`, and reading weights and values from them."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from valuecast.jit import compile_entry_point, kernel
from valuecast.lanes import Numbers, Panels
from valuecast.learners.base import BatchReader, Problem
from valuecast.learners.state import LearnerState
from valuecast.learners.weights import (
    MAX_CACHED_WEIGHTS,
    MOMENT_KEYS,
    Weights,
    compute_report_coefficients,
    compute_reported_value,
    fill_reported_weights,
    select_panel,
)
from valuecast.validation import Floats, Indices

MAX_SWEPT_WEIGHTS = 2048
"""Up to this many weights, visiting every trace costs less than listing those that matter."""
MIN_BLAS_PREDICTIONS = 16
"""The number of predictions from which a matrix product is fastest for dense features."""


class LinearWeights:
    def __init__(
        self,
        problem: Problem,
        width: int | None = None,
        has_trace: bool = False,
        automatic: bool = False,
        allows_centering: bool = False,
    ) -> None:
        self.features = features = problem.features
        self.panels = panels = Panels(len(problem.gammas), width)
        self.n_columns = panels.count * panels.width
        n, n_dense, unscaled = features.n_features, features.n_dense, features.get_unscaled_mask()
        list_capacity = (n + 1) * has_trace
        is_small = n * panels.width <= MAX_SWEPT_WEIGHTS
        max_listed_rows = n // (8 * max(features.n_active, 1)) if is_small else 2**62
        has_disjoint_columns = not (features.n_active and features.runs_users_code)
        is_general = n_dense > 0 or not has_disjoint_columns
        # Rules are compiled separately for the default 8 tilings, and for sweeps on a table.
        is_common = features.n_active == (8 if panels.width == 1 else 1)
        is_static = is_common and not is_general and n <= MAX_CACHED_WEIGHTS
        static_active_count = features.n_active * is_static
        self.has_unscaled = bool(np.count_nonzero(unscaled))
        normalized_count = n_dense if automatic and self.has_unscaled else 0
        self.arrays = {
            "weights": panels.zeros(panels.count, n),
            "traces": panels.zeros(panels.count, n * has_trace),
            "update_sums": panels.zeros(panels.count, n * automatic),
            "initial": panels.zeros(panels.count, n_dense),
            "history": panels.zeros(panels.count, 0, n),
        }
        records = panels.create_records(LearnerState)
        self.state = records.view(np.ndarray)
        self.view = Weights(
            **{name: panels.for_kernel(array) for name, array in self.arrays.items()},
            state=records,
            gains=np.ones((panels.count, n_dense)),
            moments=np.zeros((panels.count, len(MOMENT_KEYS), normalized_count)),
            direction=np.zeros((panels.count, normalized_count)),
            unscaled_mask=unscaled,
            allows_centering=allows_centering,
            listed=np.zeros((panels.count, list_capacity), np.uint32),
            is_listed=np.zeros((panels.count, list_capacity), bool),
            first_panel=0,
            stop_panel=panels.count,
            history_interval=1,
            max_listed_rows=max_listed_rows,
            offset_share=1 / features.n_active if automatic and features.n_active else 0.0,
            offset_index=-1 if features.n_active else features.constant_index,
            has_disjoint_columns=has_disjoint_columns,
            is_general=(None,) * is_general,
            static_active_count=(None,) * static_active_count,
        )
        self.state["intercept_index"] = -1
        self._variant: tuple[int, ...] = panels.width, is_general, static_active_count
        self._fill: Callable[[Floats, Indices, Numbers], None] | None = None

    def fill_values(self, dense: Floats, active: Indices, values: Floats) -> None:
        columns = values if self.n_columns == 1 else self.panels.columns(values)
        if self._fill is None:
            compiled = compile_entry_point(
                _fill_values, self._variant, self.view, dense, active, columns
            )
            self._fill = partial(compiled, self.view)
        self._fill(dense, active, columns)

    def copy_weights(self) -> Floats:
        return self.panels.gather(self._compute_reported_weights())

    def create_reader(self, n_states: int) -> BatchReader:
        features = self.features
        if not features.n_active and self.panels.n_predictions >= MIN_BLAS_PREDICTIONS:
            return BatchReader(partial(_multiply_weights, self.copy_weights()), in_threads=False)
        is_copy_faster = n_states * (features.n_dense + features.n_active) > 4 * features.n_features
        return BatchReader(
            (self._copy_flattened() if is_copy_faster else self).fill_values, in_threads=True
        )

    def _copy_flattened(self) -> Self:
        """A copy to read values from, with one dot product for each instead of up to three."""
        flattened, view = copy.copy(self), self.view
        weights, empty = (
            self.panels.for_kernel(self._compute_reported_weights()),
            view.weights[:, :0],
        )
        flattened.view, flattened._fill = (
            view._replace(weights=weights, traces=empty, update_sums=empty),
            None,
        )
        return flattened

    def _compute_reported_weights(self) -> Floats:
        out = self.panels.zeros(*self.view.weights.shape)
        arguments = self.view, self.panels.for_kernel(out)
        compile_entry_point(_fill_weights, self._variant, *arguments)(*arguments)
        return out

    def set_weights(self, values: Floats) -> None:
        self.arrays["weights"][...] = self.panels.distribute(values)


def _multiply_weights(weights: Floats, dense: Floats, active: Indices, values: Floats) -> None:
    np.matmul(dense, weights, out=values[:, : weights.shape[1]])


@kernel
def _fill_weights(panels: Weights, out: Numbers) -> None:
    for k in range(len(out)):
        fill_reported_weights(select_panel(panels, k), out[k])


@kernel
def _fill_values(panels: Weights, dense: Floats, active: Indices, out: Numbers) -> None:
    for k in range(out.shape[1]):
        w = select_panel(panels, k)
        coefficients = compute_report_coefficients(w)
        for t in range(len(out)):
            out[t, k] = compute_reported_value(w, coefficients, dense, active, t)
