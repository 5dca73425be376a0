"""A PyTorch module that learns: transitions queue up, and each full minibatch makes one update.

Predictions come from a copy that has also learned from the transitions left in the queue. So none
is ignored, and it still does not matter how the experience was split into chunks.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import nn

from valuecast.errors import DataError, DivergenceError, SettingError
from valuecast.learners.base import BatchReader, Block, Learner, Problem
from valuecast.modelfile import Tree, read_array
from valuecast.networks.outliers import ACCEPT, RESTART, classify_transitions, create_outlier_filter
from valuecast.networks.scaled_module import ScaledModule, as_array, as_tensor
from valuecast.networks.targets import Rule, allocate_returns, as_rule, fill_targets
from valuecast.networks.trainer import MAGNITUDE_KEYS, Batch, Trainer
from valuecast.returns import Returns
from valuecast.trajectories import CUT_OFF, Ends
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Floats, Indices, check_integer, check_number

QUEUE_KEYS = "states", "known", "rest", "landings", "episodes"
"""The stored key of each field of `Batch`."""
SAMPLE_COUNT = 8
CPU_ROWS = 1024
"""How many states are predicted at a time, so that their units stay in the cache."""


class MinibatchEstimate:
    block_size = 2**20

    def __init__(
        self, problem: Problem, module: nn.Module, rule: Rule, batch_size: int, seed: int
    ) -> None:
        self.n_columns, width = len(problem.gammas), problem.features.n_dense
        self.trainer, self.batch_size = Trainer(module, problem.gammas, rule, seed), batch_size
        shapes = (width,), (self.n_columns,), (self.n_columns,), (width,), ()
        self.queue = Batch(*(np.zeros((0, *shape)) for shape in shapes))
        self.episode_count = 0
        self.outliers = create_outlier_filter(
            np.full(width, rule.schedule.automatic), self.n_columns
        )
        self.samples = self.queue.states
        """A few states, on which a saved model can check that it has the right module."""
        self._flushed_trainer: Trainer | None = None

    def set_learner(self, learner: Learner) -> None:
        self.trainer.rule, self._flushed_trainer = as_rule(learner), None

    def bind_block(self, block: Block) -> Callable[[int, int], bool]:
        return partial(self._learn_rows, block, allocate_returns(self.n_columns, len(block.ends)))

    def _learn_rows(self, block: Block, returns: Returns, start: int, stop: int) -> bool:
        fill_targets(returns, block, self.trainer.gammas, self.trainer.rule.n, start, stop)
        ends = self._truncate_at_outliers(block, returns, start, stop)
        episodes = self.episode_count + compute_episode_indices(ends)
        self.episode_count += int(np.count_nonzero(ends))
        rows = start + np.flatnonzero(ends != CUT_OFF)
        states, bootstrap_states = block.dense[rows], block.dense[returns.bootstrap_index[rows]]
        rewards, discounts = returns.reward_sum[rows], returns.bootstrap_discount[rows]
        new_columns = states, rewards, discounts, bootstrap_states, episodes[rows - start]
        queue = Batch._make(map(np.concatenate, zip(self.queue, new_columns, strict=True)))
        if len(self.samples) < SAMPLE_COUNT:
            self.samples = np.concatenate([self.samples, states[:: 1 + len(rows) // SAMPLE_COUNT]])
        self._flushed_trainer, batch_size = None, self.batch_size
        full_row_count = len(queue.states) // batch_size * batch_size
        self.queue = Batch(*(column[full_row_count:].copy() for column in queue))
        full_batches = queue.select_rows(slice(full_row_count))
        return full_row_count > 0 and self.trainer.learn_batches(full_batches, batch_size)

    def _truncate_at_outliers(self, block: Block, returns: Returns, start: int, stop: int) -> Ends:
        """A copy of the rows' ends, with CUT_OFF for each row that must not be learned from."""
        ends = block.ends[start:stop].copy()
        indices = np.flatnonzero(ends != CUT_OFF)
        rows, actions = start + indices, np.empty_like(indices)
        classify_transitions(self.outliers, block.dense, returns, rows, actions)
        ends[indices[actions != ACCEPT]] = CUT_OFF
        for index in indices[actions == RESTART]:
            ends[:index], self.queue = CUT_OFF, self.queue.select_rows(slice(0))
            self.trainer.reset_statistics()
        return ends

    def flush_updates(self) -> None:
        self.get_predictor()

    def get_predictor(self) -> ScaledModule:
        if not len(self.queue.states):
            return self.trainer.predictor
        if self._flushed_trainer is None:
            trainer = copy.deepcopy(self.trainer)
            if trainer.learn_batches(self.queue, self.batch_size):
                raise DivergenceError(
                    t'The module diverged in its last update. Try a tenth of step_size, or "auto".',
                    code="module.diverged",
                )
            self._flushed_trainer = trainer
        return self._flushed_trainer.predictor

    def fill_values(self, dense: Floats, active: Indices, values: Floats) -> None:
        batch_size = CPU_ROWS if self.trainer.device.type == "cpu" else self.block_size
        for first in range(0, len(dense), batch_size):
            rows = slice(first, first + batch_size)
            values[rows] = self.trainer.compute_values(self.get_predictor(), dense[rows])
        if not np.isfinite(values).all():
            magnitude = abs(dense).max()
            raise DataError(
                t"The module gave a value that is not finite, for states up to {magnitude:g}. "
                t"Give states in the units that it learned from.",
                code="module.output_not_finite",
            )

    def create_reader(self, n_states: int) -> BatchReader:
        return BatchReader(self.fill_values, in_threads=False)

    def copy_weights(self) -> Floats:
        """The parameters that are trained, as one flat vector."""
        return np.concatenate([as_array(p).ravel() for p in self._get_parameters()])

    def compute_gradients(self, dense: Floats, active: Indices) -> Floats:
        """With respect to `weights()`: (rows, K, weights)."""
        parameters = self._get_parameters()
        jacobian = np.empty((len(dense), self.n_columns, sum(p.numel() for p in parameters)))
        predictor = self.get_predictor()
        with torch.enable_grad(), _disable_cudnn():
            for t, k in np.ndindex(jacobian.shape[:2]):
                value = predictor(self.trainer.as_input(dense[t : t + 1]))[0, k]
                parts = torch.autograd.grad(value, parameters, materialize_grads=True)
                jacobian[t, k] = np.concatenate([as_array(p.to_dense()).ravel() for p in parts])
        return jacobian

    def _get_parameters(self) -> list[nn.Parameter]:
        return [p for p in self.get_predictor().parameters() if p.requires_grad]

    def _compute_sample_values(self) -> Floats:
        """Unscaled, or a large centre would hide any difference."""
        if not len(self.samples):
            return np.zeros(0)
        with torch.no_grad():
            return as_array(
                self.trainer.predictor.compute_unscaled(self.trainer.as_input(self.samples))
            )

    def to_tree(self) -> Tree:
        trainer = self.trainer
        return {
            "tensors": {name: as_array(tensor) for name, tensor in trainer.get_tensors().items()},
            "counts": dict(trainer.scalars),
            "columns": copy.deepcopy(trainer.statistics),
            "queue": dict(zip(QUEUE_KEYS, self.queue, strict=True)),
            "n_episodes": self.episode_count,
            "outliers": copy.deepcopy(self.outliers._asdict()),
            "samples": self.samples,
            "sample_values": self._compute_sample_values(),
        }

    def restore_state(self, tree: Tree) -> None:
        trainer, stored = self.trainer, tree["tensors"]
        tensors = trainer.get_tensors()
        if _get_shapes(tensors) != _get_shapes(stored):
            raise _create_mismatch_error("has other parameters", "module.parameter_mismatch")
        for name, tensor in tensors.items():
            # An entry may be infinite only where the module's own is, as in an attention mask.
            is_masked = np.isinf(as_array(tensor)) & np.isinf(stored[name])
            read_array({name: np.where(is_masked, 0, stored[name])}, name, tuple(tensor.shape))
            tensor.copy_(as_tensor(stored[name], tensor))
        for name in trainer.scalars:
            minimum = 1 if name in MAGNITUDE_KEYS else -(name == "episode")
            trainer.scalars[name] = check_number(tree["counts"][name], name, minimum)
        for name, column in trainer.statistics.items():
            column[...] = read_array(tree["columns"], name, column.shape)
        for name, array in self.outliers._asdict().items():
            array[...] = read_array(tree["outliers"], name, array.shape)
        queue, queued_count = tree["queue"], len(tree["queue"]["states"])
        self.queue = Batch._make(
            read_array(queue, name, (queued_count, *column.shape[1:]))
            for name, column in zip(QUEUE_KEYS, self.queue, strict=True)
        )
        self.episode_count = check_integer(tree["n_episodes"], "n_episodes", 0, 2**53)
        self.samples = read_array(tree, "samples", (len(tree["samples"]), self.samples.shape[1]))
        actual, expected = self._compute_sample_values(), tree["sample_values"]
        # Another device rounds differently, and some multiply in less than single precision.
        tolerance = max(2e-3, 4 * torch.finfo(trainer.dtype).eps) * abs(expected).max(initial=1e-4)
        if not np.allclose(actual, expected, rtol=0, atol=tolerance):
            raise _create_mismatch_error(
                "gives other values with the same parameters", "module.output_mismatch"
            )


@contextmanager
def _disable_cudnn() -> Iterator[None]:
    """cuDNN has no backward pass for an RNN in eval mode. `cudnn.flags` resets other flags too."""
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


def _get_shapes(arrays: Tree) -> Tree:
    return {name: array.shape for name, array in arrays.items()}


def _create_mismatch_error(difference: str, code: str) -> SettingError:
    return SettingError(
        t"This module is not the one that the model learned with: it {difference}. Pass one that "
        t"is built in the same way.",
        code=code,
    )
