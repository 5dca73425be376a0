"""Row-by-row prediction, with optional online learning."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.encoding.encoder import Encoder, EpisodeMemory
from valuecast.automatic.online_correction import (
    CorrectionPrior,
    OnlineCorrection,
    PredictionRecord,
)
from valuecast.automatic.timing import Timing
from valuecast.modelfile import Tree, read_array, read_as
from valuecast.modelfile.registry import PREDICTOR_KINDS, resolve_tag
from valuecast.modelfile.streams import StorableStream, restore_episode_name
from valuecast.validation import Floats, as_vector, check_integer

_NOT_LAST = np.zeros(1, bool)
_MEMORY_ARRAYS = (
    "ages",
    "arrivals",
    "levels",
    "trends",
    "signal",
    "volatility",
    "anomalies",
    "means",
)


class StreamableModel(Protocol):
    """The part of `AutomaticValue` that a stream uses."""

    gamma: float
    encoder: Encoder
    prior: CorrectionPrior

    def predict_encoded(self, states: Floats) -> Floats: ...
    def predict_uncorrected(self, states: Floats) -> Floats: ...
    def clip_values(self, values: Floats) -> Floats: ...
    def replace_prior(self, prior: CorrectionPrior) -> Self: ...
    def to_tree(self) -> Tree: ...


@dataclass
class _OpenEpisode:
    index: int
    """Unique in the stream, whereas a later episode may reuse the name."""
    memory: EpisodeMemory
    last_record: PredictionRecord | None = None

    def to_tree(self) -> Tree:
        return {
            "index": self.index,
            "last": self.last_record and self.last_record.to_tree(),
            **{name: getattr(self.memory, name) for name in (*_MEMORY_ARRAYS, "seasons")},
        }

    @classmethod
    def from_tree(cls, tree: Tree, encoder: Encoder) -> Self:
        memory = encoder.create_memory()
        for name in _MEMORY_ARRAYS:
            if tree[name] is not None:  # Otherwise it is as before the first row.
                setattr(memory, name, read_array(tree, name, getattr(memory, name).shape).copy())
        for array, stored in zip(memory.seasons, tree["seasons"], strict=True):
            array[...] = read_array({"seasons": stored}, "seasons", array.shape)
        width = len(encoder.groups)
        record = None if tree["last"] is None else PredictionRecord.from_tree(tree["last"], width)
        return cls(check_integer(tree["index"], "index", 0), memory, record)


class AutomaticStream[Model: StreamableModel](StorableStream):
    """Returns the values of `predict` as the rows arrive. Create one with `model.stream()`.

    Episodes may be interleaved, and each keeps its own memory until it ends. A stream can be
    saved or pickled, and then continues from the same state.
    """

    def __init__(self, model: Model, keep_learning: bool = False) -> None:
        self._model = model
        self._episodes: dict[Hashable, _OpenEpisode] = {}
        self._row_count = 0
        features = model.encoder.linear_features
        self._correction = (
            OnlineCorrection(features, model.gamma, model.prior) if keep_learning else None
        )

    def push(
        self,
        state: ArrayLike,
        clock: float | None = None,
        *,
        episode: Hashable = None,
        reward: float | None = None,
        discount: float = 1.0,
        timing: Timing | None = None,
    ) -> float:
        """Predict the next row of an episode. Invalid input leaves the stream unchanged.

        Args:
            state, clock: the row, in the form that a `Log` holds.
            episode: any key that identifies its episode.
            reward: the reward of the transition from the episode's previous row, if known. It is
                used only for learning, after the value is computed.
            discount: the factor on γ for that transition.
            timing: the row's, as in a `Log`. A silent row leaves the episode's memory unchanged, so
                each row's elapsed time counts from the last row that was not silent.

        Returns:
            The value of the row.
        """
        model, encoder = self._model, self._model.encoder
        row = as_vector(np.ravel(state), encoder.n_inputs, "state")
        time = None if clock is None else as_vector([clock], 1, "clock")
        reward = _validate_reward(reward)
        current = self._episodes.get(episode)
        current = current or _OpenEpisode(self._row_count, encoder.create_memory())
        is_silent = timing and timing.is_silent is not None and timing.is_silent[0]
        memory = deepcopy(current.memory) if is_silent else current.memory
        encoded = encoder.transform(row[None], _NOT_LAST, time, memory, timing)
        self._episodes[episode] = current
        self._row_count += 1
        if not (correction := self._correction):
            return float(model.predict_encoded(encoded)[0])

        record = correction.predict_state(encoded[0], float(model.predict_uncorrected(encoded)[0]))
        value = record.fitted_value + correction.correction_weight * record.correction
        if current.last_record and reward is not None:
            correction.add_transition(current.last_record, reward, record, current.index, discount)
        current.last_record = record
        return float(model.clip_values(np.array(value)))

    def model(self) -> Model:
        """A model that includes all that the stream has learned. The stream is unchanged."""
        if not self._correction:
            return self._model
        return self._model.replace_prior(self._correction.to_prior())

    def end(self, episode: Hashable = None, reward: float | None = None) -> None:
        """End an episode. The next row with the same key starts a new one.

        Args:
            episode: its key.
            reward: the terminal reward. If None, the episode is truncated instead.
        """
        reward, ended = _validate_reward(reward), self._episodes.pop(episode, None)
        if self._correction and ended and ended.last_record and reward is not None:
            self._correction.add_transition(ended.last_record, reward, None, ended.index, 1.0)

    def get_state(self) -> Tree:
        episodes = [{"name": name, **episode.to_tree()} for name, episode in self._episodes.items()]
        correction = self._correction and self._correction.get_state()
        return {"row_count": self._row_count, "episodes": episodes, "correction": correction}

    def restore_state(self, tree: Tree) -> None:
        encoder = self._model.encoder
        self._row_count = check_integer(tree["row_count"], "row_count", 0)
        self._episodes = {
            restore_episode_name(episode["name"]): _OpenEpisode.from_tree(episode, encoder)
            for episode in tree["episodes"]
        }
        if self._correction:
            self._correction.restore_state(tree["correction"], len(encoder.groups))

    def to_tree(self) -> Tree:
        return {
            "kind": "automatic-stream",
            "model": self._model.to_tree(),
            "keep_learning": self._correction is not None,
            "state": self.get_state(),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        model = resolve_tag("automatic", PREDICTOR_KINDS).from_tree(tree["model"])
        stream = cls(model, read_as(bool, tree["keep_learning"]))
        stream.restore_state(tree["state"])
        return stream


def _validate_reward(reward: float | None) -> float | None:
    return None if reward is None else float(as_vector([reward], 1, "reward")[0])
