"""The fitted automatic model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from valuecast.automatic.cold_start import ColdStartModel
from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.intensity import IntensityModel
from valuecast.automatic.log import Log
from valuecast.automatic.online_correction import CorrectionPrior
from valuecast.automatic.stream import AutomaticStream
from valuecast.features import FeatureMap
from valuecast.modelfile import Tree, read_array, read_as
from valuecast.models.frozen import FrozenLinearFunction
from valuecast.settings import deserialize_settings, serialize_settings
from valuecast.validation import Floats, Ints, check_number


@dataclass(eq=False, repr=False)
class AutomaticValue:
    """A linear value function of encoded rows, as `fit_automatic` and `fit_ridge` return it.

    No method modifies it.

    Attributes:
        gamma: the discount of the returns that it predicts.
        encoder: converts the rows of a log to states.
        features, weights: the linear value function of those states.
        value_bounds: the minimum and maximum prediction.
        column_means: the mean of the encoded training states.
        shares: the ensemble weight of each candidate, by name.
        prior: the statistics from which a stream continues learning, including earlier updates.
        cold_start: for episodes whose first rows are missing, if the values depend on the age.
        intensity: for the silences in a log of events.
    """

    reads_timing: ClassVar[bool] = True

    gamma: float
    encoder: Encoder
    features: FeatureMap
    weights: Floats
    value_bounds: Floats
    column_means: Floats
    shares: dict[str, float]
    prior: CorrectionPrior
    cold_start: ColdStartModel | None = None
    intensity: IntensityModel | None = None

    def __post_init__(self) -> None:
        self._function = FrozenLinearFunction(self.features, self.weights)
        self._correction = None
        if self.prior.correction_weight:
            weights = self.prior.correction_weight * self.prior.solve_weights()
            self._correction = FrozenLinearFunction(self.encoder.linear_features, weights)

    def predict(self, log: Log) -> Floats:
        """The value of each row, computed from that row and the earlier rows of its episode.

        Args:
            log: rows with the columns that the model was fitted on.

        Returns:
            (n,).
        """
        return self.create_chunk_predictor()(log).ravel()

    def create_chunk_predictor(self, *others: Self) -> Callable[[Log], Floats]:
        """Create a `predict` for consecutive chunks of a log, which keeps the episode memory.

        Args:
            others: models that share this model's encoder, so that each chunk is encoded once.

        Returns:
            A function that returns one row of values for this model, and one for each of `others`.
        """
        memory = self.encoder.create_memory()

        def predict_chunk(log: Log) -> Floats:
            values = np.empty((1 + len(others), len(log.data.ends)))
            for rows, states in self.encoder.encode_chunks(log, memory):
                values[:, rows] = [model.predict_encoded(states) for model in (self, *others)]
            return values

        return predict_chunk

    def predict_encoded(self, states: Floats) -> Floats:
        values = self.predict_uncorrected(states)
        if self._correction:
            return self.clip_values(values + self._correction.predict(states))
        return values

    def predict_uncorrected(self, states: Floats) -> Floats:
        """The values of encoded `states`, without the online correction."""
        values = self._function.predict(states)
        if self.cold_start:
            values = self.cold_start.correct_cold_start(values, states, self.encoder)
        if self.intensity and (is_silent := states[:, self.encoder.silence_column] > 0).any():
            values[is_silent] = self.intensity.predict(states[is_silent])
        return self.clip_values(values)

    def clip_values(self, values: Floats) -> Floats:
        bounds = self.value_bounds
        return np.asarray(np.minimum(np.maximum(values, bounds[0]), bounds[1]))

    def replace_prior(self, prior: CorrectionPrior) -> Self:
        return replace(self, prior=prior)

    def stream(self, keep_learning: bool = False) -> AutomaticStream[Self]:
        """Create a stream that returns the values of `predict` one row at a time.

        Args:
            keep_learning: whether the stream learns from each row after predicting it.

        Returns:
            An object with `push(state)`.
        """
        return AutomaticStream(self, keep_learning)

    def explain_rows(self, log: Log, rows: Ints) -> Floats:
        """Each input's contribution to the value at `rows`, centered over those rows.

        A contribution is the decrease in value when the input and its history features are set to
        their training means. If inputs interact, the contributions need not sum to the value. Each
        input costs one prediction of `rows`, so pass a sample of one or two thousand.

        Args:
            log, rows: a log, and the indices of the rows to explain.

        Returns:
            (len(rows), columns + 2): for each column of `log`, then for the clock, and then for
            the row's age in its episode. An input that the model does not use gets zeros.
        """
        states = np.empty((len(rows), len(self.column_means)))
        for span, chunk in self.encoder.encode_chunks(log):
            is_in_chunk = (span.start <= rows) & (rows < span.stop)
            states[is_in_chunk] = chunk[rows[is_in_chunk] - span.start]
        values, input_indices = self.predict_encoded(states), self.encoder.input_indices
        contributions = np.zeros((len(rows), self.encoder.n_inputs + 2))
        for index in np.unique(input_indices):
            ablated_states = np.where(input_indices == index, self.column_means, states)
            contributions[:, index] = values - self.predict_encoded(ablated_states)
        contributions -= contributions.sum(axis=0) / max(len(rows), 1)
        return contributions

    def to_tree(self) -> Tree:
        """The model as JSON values and arrays, for `modelfile.write`."""
        tree = {
            "gamma": self.gamma,
            "encoder": self.encoder,
            "features": self.features,
            "weights": self.weights,
            "limits": self.value_bounds,
            "typical": self.column_means,
            "shares": self.shares,
            "prior": self.prior,
            "fallback": self.cold_start,
            "intensity": self.intensity,
        }
        return {"kind": "automatic", **serialize_settings(tree)}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The inverse of `to_tree`. An invalid tree raises a ValueError, KeyError or TypeError."""
        encoder, features, prior, cold_start = (
            deserialize_settings(tree[key]) for key in ("encoder", "features", "prior", "fallback")
        )
        if not (
            isinstance(encoder, Encoder)
            and isinstance(features, FeatureMap)
            and isinstance(prior, CorrectionPrior)
            and isinstance(cold_start, ColdStartModel | None)
        ):
            raise ValueError("its encoder, features, prior or fallback has the wrong type")
        if prior.equations.n_features != encoder.linear_features.n_features:
            raise ValueError("its prior does not match its features")
        intensity = deserialize_settings(tree["intensity"])
        if intensity is not None and not (
            isinstance(intensity, IntensityModel)
            and encoder.is_irregular
            and intensity.slopes.shape == encoder.groups.shape
        ):
            raise ValueError("its intensity does not match its encoder")
        return cls(
            gamma=check_number(tree["gamma"], "gamma", maximum=1),
            encoder=encoder,
            features=features,
            weights=read_array(tree, "weights", (features.n_features,)),
            value_bounds=read_array(tree, "limits", (2,)),
            column_means=read_array(tree, "typical", encoder.groups.shape),
            shares=read_as(dict[str, float], tree["shares"]),
            prior=prior,
            cold_start=cold_start,
            intensity=intensity,
        )
