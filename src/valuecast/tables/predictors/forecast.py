"""One target's predictor, and the baselines that it is compared with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from valuecast.automatic import AutomaticValue
from valuecast.modelfile import Tree
from valuecast.modelfile.registry import PREDICTOR_KINDS, resolve_tag
from valuecast.tables.encoding.encode import EncodedChunk
from valuecast.tables.predictors.protocols import Estimator, Predictor, TrainingSet
from valuecast.tables.targets.protocols import Target
from valuecast.tables.targets.spec import restore_target, serialize_target
from valuecast.validation import Floats, check_number

type Predictions = dict[str, Floats]
"""The values of "model", followed by those of each baseline."""


@dataclass(frozen=True)
class Forecast:
    target: Target
    predictor: Predictor
    ridge: AutomaticValue
    mean: float

    @property
    def has_silent_rows(self) -> bool:
        """Whether the predictor has learned what a silence in an irregular log means."""
        return self.predictor.reads_timing and self.target.discount_unit == "time"

    def create_chunk_predictor(self) -> Callable[[EncodedChunk], Predictions]:
        """A function to call on consecutive chunks."""
        if isinstance(self.predictor, AutomaticValue) and self._shares_encoder:
            predictors = [self.predictor.create_chunk_predictor(self.ridge)]
        else:
            predictors = [part.create_chunk_predictor() for part in (self.predictor, self.ridge)]

        def predict_chunk(chunk: EncodedChunk) -> Predictions:
            log = chunk.get_log(self.target)
            model, ridge = (values for predict in predictors for values in predict(log))
            mean, baselines = np.full(len(model), self.mean), chunk.compute_baselines(self.target)
            return {"model": model, "mean": mean, **baselines, "ridge": ridge}

        return predict_chunk

    def to_tree(self) -> Tree:
        ridge = self.ridge.to_tree() | ({"encoder": None} if self._shares_encoder else {})
        parts = {"predictor": self.predictor.to_tree(), "ridge": ridge, "mean": self.mean}
        return serialize_target(self.target) | parts

    @classmethod
    def from_tree(cls, tree: Tree, width: int, **custom: Any) -> Self:
        target, stored, ridge = restore_target(tree), tree["predictor"], tree["ridge"]
        predictor: Predictor
        if (predictor_type := resolve_tag(stored["kind"], PREDICTOR_KINDS)) is AutomaticValue:
            predictor = automatic = _restore_automatic(stored, width)
            ridge = ridge | {"encoder": automatic.encoder} if ridge["encoder"] is None else ridge
        else:
            predictor = predictor_type.from_tree(stored, width, target.lower_bound, **custom)
        mean = check_number(tree["mean"], "mean", minimum=-math.inf)
        return cls(target, predictor, _restore_automatic(ridge, width), mean)

    @property
    def _shares_encoder(self) -> bool:
        return getattr(self.predictor, "encoder", None) is self.ridge.encoder


def fit_forecast(estimator: Estimator, training_set: TrainingSet) -> Forecast:
    """The predictor and the baselines all learn from the same rows."""
    predictor, ridge = estimator.fit_predictors(training_set)
    mean = float(np.divide(*training_set.return_sums))
    return Forecast(training_set.target, predictor, ridge, mean)


def _restore_automatic(tree: Tree, width: int) -> AutomaticValue:
    model = AutomaticValue.from_tree(tree)
    if model.encoder.n_inputs != width:
        raise ValueError("its encoder does not fit its inputs")
    return model
