"""A user's function as a feature map."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from valuecast.errors import DataError, SettingError
from valuecast.features.arguments import MAX_DENSE_FEATURES, check_count
from valuecast.features.base import BuiltInMap, FeatureMap
from valuecast.features.compiled import require_room
from valuecast.features.internal.validated import ValidatedFeatureMap
from valuecast.features.kernels.vectors import LANES, load_masked, store_vector
from valuecast.jit import kernel
from valuecast.validation import Flags, Floats, Indices, as_numbers, check_boolean

CALL_ENTRIES, MIN_CALL_STATES = 2**16, 64
"""Each call computes about `CALL_ENTRIES` values, so that its arrays stay in the CPU cache, but
gets at least `MIN_CALL_STATES` states."""
MAX_SPARSE_COLUMNS = 2**12
"""A sparse result is made dense, and with more columns that could exhaust memory unexpectedly."""


@dataclass(eq=False, repr=False)
class Custom(BuiltInMap):
    """Features from a function, or from an object with `transform`, such as a fitted scaler.

    Args:
        function: turns an (n, d) array of states into an (n, k) array or SciPy sparse matrix.
            It gets a copy of the states, and each row of its result must depend on that state only.
            A sparse result is made dense, and may have at most 4,096 columns.
        batched: if False, `function` turns one state, a vector, into k numbers.
    """

    function: Any
    _: KW_ONLY
    batched: bool = True

    runs_users_code = True

    def __post_init__(self) -> None:
        check_boolean(self.batched, "batched")
        self._function = getattr(self.function, "transform", self.function)
        self._name = getattr(self.function, "__name__", type(self.function).__name__)
        self._result_name = f"The result of {self._name}"
        if isinstance(self.function, type) or not callable(self._function):
            raise SettingError(
                t"{self.function!r} is not a feature map. Give one such as Tiles(low, high), "
                t"a function of states, or an object with a transform method.",
                code="features.not_a_map",
            )

    def prepare(self, states: Floats) -> FeatureMap:
        width = self._check_width(states)
        if self.n_dense:
            return self
        sample = states if len(states) else np.zeros((1, width))
        # With a batch size other than `width`, an unbatched function cannot pass by coincidence.
        batch = sample[np.linspace(0, len(sample) - 1, 4 if width == 3 else 3).astype(int)]
        try:
            batch_features, *single_features = map(self._compute_features, [batch, *batch[:, None]])
        except SettingError:
            raise
        except (TypeError, ValueError, IndexError) as cause:
            problem = f"failed on states of shape {batch.shape}: {cause}"
            raise self._create_error(problem, "custom.call_failed") from cause
        if not all(map(_are_close, batch_features[:, None], single_features, strict=True)):
            problem = "gave other features for a state alone than among others"
            raise self._create_error(problem, "custom.batch_dependent")
        count = check_count(
            batch_features.shape[1], MAX_DENSE_FEATURES, "features", "Return fewer, or use Tiles."
        )
        return self._copy_with(n_inputs=width, n_features=count, n_dense=count)

    def get_unscaled_mask(self) -> Flags:
        return np.ones(self.n_dense, bool)

    def fill(self, states: Floats, dense: Floats, active: Indices) -> int:
        batch_size = max(CALL_ENTRIES // self.n_dense, MIN_CALL_STATES)
        for start in range(0, len(states), batch_size):
            batch = states[start : start + batch_size]
            features = self._compute_features(batch)
            if (count := features.shape[1]) != self.n_dense:
                raise DataError(
                    t"{self._name} returned {count} features for each state, after "
                    t"{self.n_dense} at first. Their number must stay the same.",
                    code="custom.feature_count_changed",
                )
            if not _copy_features(features, self._at, dense[start : start + batch_size]):
                row, feature_index = np.argwhere(~np.isfinite(features))[0]
                value, state = features[row, feature_index], batch[row]
                raise DataError(
                    t"{self._name} returned {value} as feature {feature_index} of the state "
                    t"{state}. Make it return finite numbers, or leave that state out.",
                    code="custom.not_finite",
                )
        return 0

    def _compute_features(self, states: Floats) -> Floats:
        states, function = states.copy(), self._function
        result: Any = function(states) if self.batched else [function(state) for state in states]
        if hasattr(result, "toarray"):
            self._check_sparse(result.shape[-1])
            result = result.toarray()
        features = as_numbers(result, self._result_name)
        if features.ndim not in (1, 2) or len(features) != len(states) or not features.size:
            raise DataError(
                t"{self._result_name} has shape {features.shape}, for {len(states)} states",
                code="custom.wrong_shape",
            )
        return features if features.ndim == 2 else features[:, None]

    def _check_sparse(self, count: int) -> None:
        if count > MAX_SPARSE_COLUMNS:
            raise SettingError(
                t"{self._name} returned a sparse matrix of {count:,} features. It would be made "
                t"dense, and the limit for that is {MAX_SPARSE_COLUMNS:,}. For categories, use "
                t"OneHot(n, columns=j) for each column, joined with Concat; or subclass "
                t"FeatureMap. To have it dense all the same, return matrix.toarray().",
                code="custom.sparse_too_wide",
            )

    def _create_error(self, problem: str, code: str) -> DataError:
        remedy = (
            "It is given an (n, d) array, and must return a row of features for each state, from "
            "that state only. If it takes one state at a time, use Custom(function, batched=False)."
            if self.batched
            else "It is given one state, as a vector, and must return its features as a vector."
        )
        return DataError(t"{self._name} {problem.rstrip('.')}. {remedy}", code=code)


def _are_close(a: Floats, b: Floats) -> bool:
    """With a loose tolerance, since single precision may round differently for each batch size."""
    a, b = (np.where(np.isfinite(features), features, 0) for features in (a, b))
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-3 * abs(a).max() + 1e-6)


@kernel
def _copy_features(features: Floats, offset: int, dense: Floats) -> bool:
    """Copy `features` to `dense[:, offset:]`, and return whether all are finite."""
    width, nan_sum = features.shape[1], 0.0
    require_room(features, width, dense, offset + width)
    for i in range(len(features)):
        for k in range(0, width, LANES):
            values = load_masked(features, i, k, width - k)
            nan_sum += values * 0.0  # NaN for a number that is not finite.
            store_vector(dense, i, offset + k, values, width - k)
    return not bool(nan_sum)


def as_feature_map(features: Any) -> FeatureMap:
    """Convert a model's `features` argument to a `FeatureMap`.

    Args:
        features: a map, a function of states, or an object with `transform`.

    Returns:
        A built-in map as it is. Anything else in a wrapper that checks its results.
    """
    if not isinstance(features, FeatureMap):
        return Custom(features)
    if features._has_user_fill():
        return ValidatedFeatureMap(features)
    if features._output_container != "default":  # Models and plots need matrices, not data frames.
        return features._copy_with(_output_container="default")
    return features
