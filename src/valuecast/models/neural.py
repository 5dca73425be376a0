"""A multi-layer perceptron as the value function (section 9.7)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features import FeatureMap, Identity, as_feature_map
from valuecast.learners import TD, Learner
from valuecast.learners.base import Problem
from valuecast.models.base import ValueModel
from valuecast.networks.encoding import build_encoding, list_encoded_columns
from valuecast.networks.estimate import NetworkEstimate
from valuecast.networks.layout import ACTIVATIONS, Architecture, WeightLayout
from valuecast.networks.targets import as_rule
from valuecast.trajectories import DiscreteColumn
from valuecast.validation import Floats, as_finite, as_states, check_boolean, check_integer


class NetworkValue(ValueModel):
    """A value function that is not linear in its weights, which are one flat vector."""

    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        as_rule(self.learner)
        check_integer(self.seed, "seed", 0)

    def gradient(self, states: ArrayLike) -> Floats:
        """The gradient of each state's value, with respect to `weights_`.

        Args:
            states: a matrix with a row for each of n states, or one state.

        Returns:
            An array of shape (n, weights), or (n, K, weights) for K predictions.
        """
        driver = self._get_driver(states)
        estimate = cast(NetworkEstimate, driver.estimate)
        gradients = estimate.compute_gradients(
            *driver.features.create_block(as_states(states, driver.width))
        )
        return gradients if driver.value_shape else gradients[:, 0]


@dataclass(eq=False, repr=False)
class NeuralValue(NetworkValue):
    """A compiled perceptron that makes one update for each transition, in single precision.

    Args:
        hidden: the width of each hidden layer. There may be none.
        learner: `MonteCarlo`, `TD` or `NStepTD`. A number as its step size gives plain SGD. "auto"
            scales inputs and targets, bounds each update, and predicts with averaged weights.
        gamma: the discount γ, from 0 to 1: one, or one for each prediction.
        seed: determines the initial weights.
        features: a map whose output the network takes, instead of the state itself. Without one,
            "auto" encodes the `discrete_columns` of the first `Trajectories` one-hot.
        activation: "relu" or "tanh".
        layer_norm: whether each hidden layer's sums are standardised before the activation.
        initial_weights: replaces the seeded weights: a flat vector in the order of `weights_`.
    """

    hidden: Sequence[int] = (64, 64)
    learner: Learner = field(default_factory=TD)
    gamma: Any = None
    seed: int = 0
    _: KW_ONLY
    features: Any = None
    activation: Literal["relu", "tanh"] = "relu"
    layer_norm: bool = False
    initial_weights: Any = None

    kind = "neural"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._parse_architecture()
        self._get_feature_map()
        self._parse_initial_weights()

    @property
    def weights_(self) -> Floats:
        """A copy of the weights as one vector, in the features' and rewards' own units.

        For each layer in turn, it holds an (inputs, units) matrix row by row, then the biases.
        """
        width = self._get_feature_map().n_inputs
        if not (self._training or width):
            raise AttributeError(
                "weights_ exists once the model has learned, or knows how wide a state is: give it "
                "features=Identity(width)."
            )
        return self._get_driver(np.zeros((0, width or 0))).estimate.copy_weights()

    def _parse_architecture(self) -> Architecture:
        if not isinstance(self.hidden, Sequence | np.ndarray) or isinstance(self.hidden, str):
            raise SettingError(
                t"hidden must give each layer's width, as in (64, 64), not {self.hidden!r}.",
                code="hidden.invalid",
            )
        if self.activation not in list(ACTIVATIONS):
            raise SettingError(
                t'activation must be "relu" or "tanh", not {self.activation!r}.',
                code="activation.invalid",
            )
        widths = tuple(check_integer(width, "A hidden layer's width") for width in self.hidden)
        return Architecture(widths, self.activation, check_boolean(self.layer_norm, "layer_norm"))

    def _parse_initial_weights(self) -> Floats | None:
        weights = self.initial_weights
        return None if weights is None else as_finite(weights, "initial_weights", SettingError)

    def _get_feature_map(self) -> FeatureMap:
        return Identity() if self.features is None else as_feature_map(self.features)

    def _select_features(
        self, discrete_columns: Sequence[DiscreteColumn], width: int, prediction_count: int
    ) -> FeatureMap:
        if self.features is not None or not discrete_columns:
            return self._get_feature_map()
        encoding = build_encoding(discrete_columns, width)
        if (initial := self._parse_initial_weights()) is not None and initial.ndim:
            prepared = encoding.prepare(np.zeros((0, width)))
            is_encoded = initial.size == self._count_stored_numbers(prepared, prediction_count)
        else:
            is_encoded = as_rule(self.learner).schedule.automatic
        return encoding if is_encoded else Identity()

    def _count_stored_numbers(self, features: FeatureMap, prediction_count: int) -> int:
        return WeightLayout(self._parse_architecture(), features, prediction_count).weight_count

    def _create_estimate(self, problem: Problem) -> NetworkEstimate:
        problem = replace(problem, initial=self._parse_initial_weights())
        columns = list_encoded_columns(problem.features) if self.features is None else []
        rule = as_rule(self.learner)
        return NetworkEstimate(problem, self._parse_architecture(), rule, int(self.seed), columns)
