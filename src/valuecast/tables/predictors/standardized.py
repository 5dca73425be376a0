"""A linear model or a network, as a predictor of standardized states."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from valuecast.automatic.censoring import CensoredValueEstimator
from valuecast.automatic.log import Log, isolate_rows, merge_transitions
from valuecast.automatic.online_correction import SOLVE_INTERVAL
from valuecast.automatic.timing import Timing
from valuecast.learners import LSTD
from valuecast.modelfile import Tree, read_array, read_as, read_number
from valuecast.modelfile.registry import VALUE_MODEL_KINDS, resolve_tag
from valuecast.modelfile.streams import restore_episode_name
from valuecast.models.base import ValueModel
from valuecast.models.restoring import restore_learned
from valuecast.tables.encoding.encode import truncate_imputed_rewards
from valuecast.tables.predictors.protocols import PredictorStream
from valuecast.tables.predictors.unseen_labels import LabelFrequencies
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats, Ints, check_number

_BATCH_CELLS = 2**19
"""States are standardized this many numbers at a time, so that their memory is reused."""


@dataclass(frozen=True)
class StandardizedPredictor:
    """Its value depends only on the current row."""

    reads_timing: ClassVar[bool] = False

    value: ValueModel
    center: Floats
    scale: Floats
    labels: LabelFrequencies
    """Categorical columns are not rescaled, so these apply to standardized states too."""
    lower_bound: float = -math.inf
    """Predictions are clipped to it. What is learned does not depend on it."""

    def create_chunk_predictor(self) -> Callable[[Log], Floats]:
        def predict_chunk(log: Log) -> Floats:
            batches = np.array_split(log.data.states, 1 + log.data.states.size // _BATCH_CELLS)
            values = [self._predict_states(self.standardize_states(states)) for states in batches]
            return np.concatenate(values).clip(self.lower_bound)[None]

        return predict_chunk

    def create_experience(
        self, censoring_estimator: CensoredValueEstimator | None, chunks: Iterable[Log]
    ) -> Iterator[Trajectories]:
        """What `value` learns from, for consecutive `chunks`."""
        chunks = censoring_estimator.complete_chunks(chunks) if censoring_estimator else chunks
        for log in chunks:
            data = truncate_imputed_rewards(log)
            if log.silent_mask is not None:  # They have the states of the rows before them.
                data = merge_transitions(data, 1.0, ~log.silent_mask)
            states = data.states
            if (has_unseen := self.labels.has_unseen(states)).any():
                data, states = isolate_rows(data, ~has_unseen), self.labels.fill_unseen(states)
            yield Trajectories.from_validated(
                self.standardize_states(states), data.rewards, data.ends, data.discounts
            )

    def standardize_states(self, states: Floats) -> Floats:
        standardized = states - self.center
        standardized /= self.scale
        return standardized

    def stream(self, keep_learning: bool) -> PredictorStream:
        return _StandardizedStream(self, keep_learning)

    def explain_rows(self, log: Log, row_indices: Ints) -> Floats:
        """The decrease in value when a column is set to its median among these rows."""
        states = self.standardize_states(log.data.states[row_indices])
        values, medians = self._predict_states(states), np.quantile(states, 0.5, 0, method="lower")
        effects = np.zeros((len(row_indices), len(medians) + 2))
        for j, is_replaced in enumerate(np.eye(len(medians), dtype=bool)):
            effects[:, j] = values - self._predict_states(np.where(is_replaced, medians, states))
        return np.asarray(effects - effects.mean(axis=0))

    def to_tree(self) -> Tree:
        scaling = {"center": self.center, "scale": self.scale, "labels": asdict(self.labels)}
        return {"kind": "standardized", "value": self.value.to_tree(), **scaling}

    @classmethod
    def from_tree(cls, tree: Tree, width: int, lower_bound: float, **custom: Any) -> Self:
        center, scale = (read_array(tree, name, (width,)) for name in ("center", "scale"))
        if not (scale > 0).all():
            raise ValueError("its scales are not positive")
        labels = read_as(LabelFrequencies, tree["labels"])
        if max(labels.columns, default=0) >= width:
            raise ValueError("its label counts do not fit its inputs")
        model_type = resolve_tag(tree["value"]["kind"], VALUE_MODEL_KINDS)
        return cls(
            model_type.from_tree(tree["value"], **custom), center, scale, labels, lower_bound
        )

    def _predict_states(self, states: Floats) -> Floats:
        return self.labels.marginalize_unseen(self.value.predict, states)


class _Transition(NamedTuple):
    state: Floats
    reward: float
    next_state: Floats
    terminated: bool
    discount: float

    def apply_to(self, model: ValueModel) -> None:
        model.step(self.state, self.reward, self.next_state, self.terminated, False, self.discount)


class _StandardizedStream:
    def __init__(self, predictor: StandardizedPredictor, keep_learning: bool) -> None:
        self._predictor, self._keep_learning = predictor, keep_learning
        self._value = copy.deepcopy(predictor.value) if keep_learning else predictor.value
        self._last_states: dict[Hashable, Floats] = {}
        self._pending: list[_Transition] = []
        # After any step, LSTD must solve its equations again before it can predict.
        self._update_batch_size = SOLVE_INTERVAL if isinstance(self._value.learner, LSTD) else 1

    def push(
        self,
        state: Floats,
        clock: float | None,
        *,
        episode: Hashable,
        reward: float | None,
        discount: float,
        timing: Timing | None,
    ) -> float:
        state = self._predictor.standardize_states(state)
        (value,) = self._predictor.labels.marginalize_unseen(self._value.predict, state[None])
        self._learn_transition(self._last_states.get(episode), reward, state, discount)
        self._last_states[episode] = state
        return max(float(value), self._predictor.lower_bound)

    def end(self, episode: Hashable, reward: float | None) -> None:
        self._learn_transition(self._last_states.pop(episode, None), reward, None, 1.0)

    def model(self) -> StandardizedPredictor:
        value = copy.deepcopy(self._value)
        for transition in self._pending:
            transition.apply_to(value)
        return replace(self._predictor, value=value)

    def get_state(self) -> Tree:
        return {
            "learned": self._value.to_tree()["learned"] if self._keep_learning else None,
            "episodes": [{"name": name, "state": s} for name, s in self._last_states.items()],
            "pending": [transition._asdict() for transition in self._pending],
        }

    def restore_state(self, tree: Tree) -> None:
        shape = self._predictor.center.shape
        self._last_states = {
            restore_episode_name(episode["name"]): read_array(episode, "state", shape)
            for episode in tree["episodes"]
        }
        if self._keep_learning:
            self._value = restore_learned(self._value, tree["learned"])
            self._pending = [
                _Transition(
                    read_array(transition, "state", shape),
                    read_number(transition, "reward"),
                    read_array(transition, "next_state", shape),
                    read_as(bool, transition["terminated"]),
                    check_number(transition["discount"], "discount", maximum=1),
                )
                for transition in tree["pending"]
            ]

    def _learn_transition(
        self, state: Floats | None, reward: float | None, next_state: Floats | None, discount: float
    ) -> None:
        """`next_state` is None at a termination."""
        if self._keep_learning and state is not None and reward is not None:
            successor = state if next_state is None else next_state
            # An unseen label has no weights, and must not change those of the others.
            if not self._predictor.labels.has_unseen(np.array([state, successor])).any():
                self._pending.append(
                    _Transition(state, reward, successor, next_state is None, discount)
                )
        if len(self._pending) >= self._update_batch_size:
            transitions, self._pending = self._pending, []
            for transition in transitions:
                transition.apply_to(self._value)
