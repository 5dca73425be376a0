"""Validation of the output of a user's subclass of `FeatureMap`."""

import copy
from dataclasses import dataclass

import numpy as np

from valuecast.errors import DataError, SettingError
from valuecast.features.arguments import MAX_DENSE_FEATURES, MAX_FEATURES
from valuecast.features.base import BuiltInMap, FeatureMap
from valuecast.validation import Flags, Floats, Indices, as_finite, check_integer


@dataclass(eq=False, repr=False)
class ValidatedFeatureMap(BuiltInMap):
    """Forwards a map's features after validating them, since kernels do not check bounds."""

    features: FeatureMap

    runs_users_code = True

    def __post_init__(self) -> None:
        self._wrapped = wrapped = copy.copy(self.features)
        self._name = name = type(wrapped).__name__
        self.binary, self._min_input_width = bool(wrapped.binary), wrapped._min_input_width
        if wrapped.n_inputs is not None:
            self.n_inputs = check_integer(wrapped.n_inputs, f"{name}.n_inputs")
        if not hasattr(wrapped, "n_features"):
            return
        self.n_features = feature_count = check_integer(
            wrapped.n_features, f"{name}.n_features", 1, MAX_FEATURES
        )
        self.n_dense = check_integer(
            wrapped.n_dense, f"{name}.n_dense", 0, min(feature_count, MAX_DENSE_FEATURES)
        )
        sparse_count = feature_count - self.n_dense
        self.n_active = check_integer(
            wrapped.n_active, f"{name}.n_active", min(sparse_count, 1), sparse_count
        )
        if wrapped.positions is not None:
            raise SettingError(
                t"{name} must number its dense features first, with no positions.",
                code="features.has_positions",
            )
        if wrapped.step_scales is not None:
            self.step_scales = np.array(as_finite(wrapped.step_scales, "step_scales", SettingError))
            if self.step_scales.shape != (self.n_dense,) or (self.step_scales <= 0).any():
                raise SettingError(
                    t"{name}.step_scales must hold a positive number for each dense feature.",
                    code="step_scales.invalid",
                )

    def prepare(self, states: Floats) -> FeatureMap:
        width = self._check_width(states)
        prepared = ValidatedFeatureMap(self._wrapped.prepare(states))
        if not hasattr(prepared, "n_features"):
            raise SettingError(
                t"{self._name} has no n_features. Set it in __init__ or in prepare.",
                code="features.no_feature_count",
            )
        return prepared._copy_with(n_inputs=width)

    def get_unscaled_mask(self) -> Flags:
        return np.broadcast_to(self._wrapped.get_unscaled_mask(), self.n_dense).astype(bool)

    def fill(self, states: Floats, dense: Floats, active: Indices) -> int:
        # An entry that the map leaves unwritten fails the checks.
        dense_buffer = np.full((len(states), self.n_dense), np.nan)
        active_buffer = np.full((len(states), self.n_active), MAX_FEATURES, np.uint32)
        outside_count = self._wrapped.fill(states.copy(), dense_buffer, active_buffer)
        as_finite(dense_buffer, f"{self._name}'s dense")
        if (
            active_buffer.size
            and not self.n_dense <= active_buffer.min() <= active_buffer.max() < self.n_features
        ):
            is_invalid = (active_buffer < self.n_dense) | (active_buffer >= self.n_features)
            i, k = np.argwhere(is_invalid)[0]
            index, last_index = active_buffer[i, k], self.n_features - 1
            raise DataError(
                t"{self._name}.fill left {index} as an active index of the state {states[i]}. "
                t"Each must be from {self.n_dense} to {last_index}.",
                code="fill.index_out_of_range",
            )
        dense[:, self._at : self._at + self.n_dense] = dense_buffer
        active_columns = active[:, self._active_at : self._active_at + self.n_active]
        np.add(active_buffer, self._shift, out=active_columns)
        return check_integer(outside_count or 0, f"The result of {self._name}.fill", 0, len(states))

    def __repr__(self) -> str:
        return repr(self.features)
