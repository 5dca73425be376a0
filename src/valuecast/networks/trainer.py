"""Updates of a PyTorch module, one for each minibatch of transitions."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from valuecast.jit import kernel
from valuecast.learners.divergence import is_error_plausible, scale_tolerance, select_tolerance
from valuecast.learners.step_sizes import compute_scheduled_alpha
from valuecast.networks.adaptive_step import MIN_AVERAGE_RATE, RECENCY, compute_average_rate
from valuecast.networks.scaled_module import (
    Scale,
    ScaledModule,
    as_array,
    as_tensor,
    update_scaling,
)
from valuecast.networks.targets import Rule
from valuecast.returns import WHOLE_EPISODE
from valuecast.validation import Floats

ADAM_STEP, ADAM_DECAY_START = 0.005, 500
ADAM_DECAYS = 0.9, 0.99
MOMENTUM_RAMP = 500
"""In batches. Momentum delays updates, which makes TD oscillate while its values change quickly."""
MAGNITUDE_KEYS = "first_size", "largest_size"
"""The largest entry of any state in the first batch, and so far. Neither is below 1."""
_MODELESS_TYPES = nn.Sequential, nn.Linear, nn.ReLU, nn.Tanh
"""Switching a submodule to training mode and back takes as long as running it: skip these."""
_GENERATOR_LOCK = threading.Lock()


class Batch(NamedTuple):
    """Consecutive transitions. The target of each is reward + discount · v(bootstrap state).

    For an n-step target, these are the discounted sum of n rewards and the product of n discounts.
    """

    states: Floats
    rewards: Floats
    discounts: Floats
    bootstrap_states: Floats
    episodes: Floats

    def select_rows(self, rows: slice) -> Batch:
        return Batch(*[column[rows] for column in self])


class Trainer:
    """Everything that an update changes. A deep copy learns independently of the original."""

    def __init__(self, module: nn.Module, gammas: Floats, rule: Rule, seed: int) -> None:
        self.gammas, self.rule, self.seed = gammas, rule, seed
        self.online = ScaledModule(module, len(gammas), rule.schedule.automatic).eval()
        self.predictor = copy.deepcopy(self.online) if rule.schedule.automatic else self.online
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        # Batch norm keeps its statistics: consecutive states are too alike to estimate them from.
        self._modal_submodules = [
            child
            for child in module.modules()
            if not hasattr(child, "running_mean") and type(child) not in _MODELESS_TYPES
        ]
        self.dtype, self.device = self.parameters[0].dtype, self.parameters[0].device
        size = sum(p.numel() for p in self.parameters) * rule.schedule.automatic
        moment_dtype = torch.promote_types(self.dtype, torch.float32)
        self.moments = torch.zeros(2, size, dtype=moment_dtype, device=self.device)
        names = "errors", "last_values", "earned", "spent", "centre_traces"
        self.statistics = {name: np.zeros(len(gammas)) for name in names}
        """One entry per prediction. These keys, and those of `scalars`, are stored."""
        self.scalars = dict.fromkeys(["batches", "rows", "largest_reward", "reach"], 0.0)
        self.scalars |= dict.fromkeys(MAGNITUDE_KEYS, 1.0)
        self.scalars["episode"] = -1.0
        self.scalars["centre_lambda"] = float(rule.n != WHOLE_EPISODE)
        self.scalars["momentum_ramp"] = float(MOMENTUM_RAMP)

    def reset_statistics(self) -> None:
        """The next batch then counts as the first, and replaces all scales and averages."""
        self.scalars |= {"batches": 0.0, "rows": 0.0}
        self.statistics["earned"][...] = self.statistics["spent"][...] = 0

    def get_tensors(self) -> dict[str, Tensor]:
        """The tensors on the device, by stored key. Writing to these changes the trainer."""
        state = self.online.state_dict(prefix="live.") | {"moments": self.moments}
        if self.predictor is not self.online:
            state |= self.predictor.state_dict(prefix="average.")
        return state

    def as_input(self, states: Floats) -> Tensor:
        return as_tensor(states, self.parameters[0])

    def compute_values(self, network: ScaledModule, states: Floats) -> Floats:
        with torch.no_grad():
            return as_array(network(self.as_input(states)))

    def learn_batches(self, rows: Batch, batch_size: int) -> bool:
        """Make an update for every `batch_size` rows. Returns whether learning has diverged."""
        scalars, statistics, errors = self.scalars, self.statistics, np.empty(rows.rewards.shape)
        centre, scale = self.online.outputs.read_arrays()
        apply_step = (
            self._create_adam_step() if self.rule.schedule.automatic else self._apply_sgd_step
        )
        with self._fork_generator() as generator, torch.no_grad(), np.errstate(all="ignore"):
            for first in range(0, len(errors), batch_size):
                scalars["batches"] += 1
                generator.manual_seed(hash((self.seed, scalars["batches"])))
                batch = rows.select_rows(slice(first, first + batch_size))
                batch_errors, gradients = self._compute_gradients(batch, centre, scale)
                errors[first : first + batch_size] = batch_errors
                apply_step(gradients)
            statistics["errors"] = np.maximum(statistics["errors"], abs(errors).max(axis=0))
            max_reward = float(abs(rows.rewards).max())
            scalars["largest_reward"] = max(scalars["largest_reward"], max_reward)
            scalars["largest_size"] = max(scalars["largest_size"], _compute_magnitude(rows))
            # No error reflects the last update, so check some values after it.
            final_values = self.compute_values(self.online, rows.states[-batch_size:])
            return self._has_diverged(statistics["errors"] + abs(final_values).max(axis=0))

    def _compute_gradients(
        self, batch: Batch, centre: Floats, scale: Floats
    ) -> tuple[Floats, list[Tensor]]:
        """The errors G − v(S), and the mean of (G − v(S)) ∇v(S) in the module's own units."""
        n, is_adaptive = len(batch.states), self.rule.schedule.automatic
        self.scalars["rows"] += n
        rate = n / self.scalars["rows"]
        states = batch.bootstrap_states
        if is_adaptive:
            self._centre_outputs(batch, centre, scale)
            self.online.input_share = rate
            states = np.concatenate([batch.states, states])  # Both update the input statistics.
        raw_values = as_array(self.online.compute_unscaled(self.as_input(states)))
        bootstrap_values = centre + scale * raw_values[-n:]
        if is_adaptive:
            self.online.input_share = 0.0
        outputs = self._forward_in_training_mode(batch.states)
        raw_values = as_array(outputs)
        current_values = centre + scale * raw_values
        if self.scalars["batches"] == 1:
            self.scalars["reach"] = float(np.abs([current_values, bootstrap_values]).max())
            self.scalars["first_size"] = _compute_magnitude(batch)
        scaled_targets = targets = self._compute_targets(batch, bootstrap_values)
        if is_adaptive:
            update_scaling(centre, scale, targets, min(1.0, RECENCY * rate), False)
            self.online.outputs.write_arrays(centre, scale)
            scaled_targets = (targets - centre) / np.where(scale, scale, np.inf)
        cotangent = as_tensor((scaled_targets - raw_values) / n, outputs)
        grads = torch.autograd.grad(outputs, self.parameters, cotangent, materialize_grads=True)
        gradients = [grad.to_dense() if grad.is_sparse else grad for grad in grads]
        return targets - current_values, gradients

    def _centre_outputs(self, batch: Batch, centre: Floats, scale: Floats) -> None:
        """Set `centre` to the constant that fits the targets, as `adaptive_step.centre_outputs`."""
        reward_sums, termination_sums, traces = (
            self.statistics[key] for key in ("earned", "spent", "centre_traces")
        )
        continues = np.diff(batch.episodes, prepend=self.scalars["episode"]) == 0
        decays = self.scalars["centre_lambda"] * np.outer(continues, self.gammas)
        _accumulate_traced_sums(
            batch.rewards, batch.discounts, decays, traces, reward_sums, termination_sums
        )
        centre[...] = reward_sums / np.maximum(termination_sums, traces)
        if self.scalars["batches"] == 1:
            scale[...] = 0  # The initial scale says nothing about the rewards.

    def _forward_in_training_mode(self, states: Floats) -> Tensor:
        """With gradients, and with dropout on."""
        for child in self._modal_submodules:
            child.training = True
        try:
            with torch.enable_grad():
                return self.online.compute_unscaled(self.as_input(states))
        finally:
            for child in self._modal_submodules:
                child.training = False

    def _compute_targets(self, batch: Batch, bootstrap_values: Floats) -> Floats:
        if self.rule.n == WHOLE_EPISODE:  # The last state's value is taken once for an episode.
            continues = batch.episodes == self.scalars["episode"]
            bootstrap_values[continues] = self.statistics["last_values"]
            self.statistics["last_values"] = bootstrap_values[-1].copy()
        self.scalars["episode"] = float(batch.episodes[-1])
        targets = batch.rewards + batch.discounts * bootstrap_values
        if self.rule.lam:
            decays = self.rule.lam * batch.discounts
            _accumulate_lambda_returns(targets, bootstrap_values, decays, batch.episodes)
        return targets

    def _has_diverged(self, errors: Floats) -> bool:
        reward, rows, initial_bound = (
            self.scalars[name] for name in ("largest_reward", "rows", "reach")
        )
        magnitude_ratio = self.scalars["largest_size"] / self.scalars["first_size"]
        error_limit = scale_tolerance(
            select_tolerance(False, self.rule.schedule.automatic), magnitude_ratio
        )
        return not all(
            is_error_plausible(error, reward, gamma, rows, initial_bound, error_limit)
            for error, gamma in zip(errors, self.gammas, strict=True)
        )

    @contextmanager
    def _fork_generator(self) -> Iterator[Any]:
        """Yield an object with `manual_seed`, and restore PyTorch's random state afterwards."""
        on_cpu = self.device.type == "cpu"
        forked = torch.random.fork_rng([] if on_cpu else None, device_type=self.device.type)
        with _GENERATOR_LOCK, forked:
            yield torch.default_generator if on_cpu else torch

    def _apply_sgd_step(self, gradients: list[Tensor]) -> None:
        alpha = compute_scheduled_alpha(self.rule.schedule, self.scalars["batches"] - 1)
        torch._foreach_add_(
            self.parameters, gradients, alpha=min(alpha, torch.finfo(self.dtype).max)
        )

    def _create_adam_step(self) -> Callable[[list[Tensor]], None]:
        """The steps of Kingma and Ba (2015), which shrink over time, each followed by averaging."""
        mean, square = self.moments
        flat = torch.empty_like(mean)
        chunks = torch.split(flat, [weights.numel() for weights in self.parameters])
        views = [chunk.view_as(p) for chunk, p in zip(chunks, self.parameters, strict=True)]
        averages, copies = _split_state(self.predictor)
        latest, originals = _split_state(self.online)

        def apply_step(gradients: list[Tensor]) -> None:
            n = self.scalars["batches"]
            mean_rate, square_rate = ((1 - decay) / (1 - decay**n) for decay in ADAM_DECAYS)
            torch._foreach_copy_(views, gradients)
            ramp = self.scalars["momentum_ramp"]
            mean.lerp_(flat, max(mean_rate, ramp / (n + ramp)))
            square.lerp_(flat.square_(), square_rate)
            torch.div(mean, torch.sqrt(square, out=flat).add_(1e-8), out=flat)
            alpha = ADAM_STEP / math.sqrt(1 + n / ADAM_DECAY_START)
            torch._foreach_add_(self.parameters, views, alpha=alpha)
            torch._foreach_lerp_(averages, latest, max(compute_average_rate(n), MIN_AVERAGE_RATE))
            for target, source in zip(copies, originals, strict=True):
                target.copy_(source)

        return apply_step


@kernel
def _accumulate_lambda_returns(
    targets: Floats, bootstrap_values: Floats, decays: Floats, episodes: Floats
) -> None:
    """Turn one-step targets into λ-returns, which stop at the end of the episode or the batch."""
    for t in range(len(targets) - 2, -1, -1):
        for k in range(targets.shape[1] if episodes[t] == episodes[t + 1] else 0):
            targets[t, k] += decays[t, k] * (targets[t + 1, k] - bootstrap_values[t, k])


@kernel
def _accumulate_traced_sums(
    rewards: Floats,
    discounts: Floats,
    decays: Floats,
    traces: Floats,
    reward_sums: Floats,
    termination_sums: Floats,
) -> None:
    """The two sides of LSTD(λ) for a constant. `decays` is γλ, or 0 where an episode begins."""
    for t in range(len(rewards)):
        for k in range(len(traces)):
            traces[k] = trace = decays[t, k] * traces[k] + 1
            reward_sums[k] += trace * rewards[t, k]
            termination_sums[k] += trace * (1 - discounts[t, k])


def _compute_magnitude(batch: Batch) -> float:
    return float(max(abs(batch.states).max(), abs(batch.bootstrap_states).max(), 1))


def _split_state(network: ScaledModule) -> tuple[list[Tensor], list[Tensor]]:
    """The tensors to average, which are the trained parameters and the scales, and those to copy.

    A buffer or frozen parameter may hold −inf, as an attention mask does, whose average is NaN.
    """
    parameters = [p for p in network.parameters() if p.requires_grad]
    frozen = [p for p in network.parameters() if not p.requires_grad]
    scales = [
        b for child in network.children() if isinstance(child, Scale) for b in child.buffers()
    ]
    return [*parameters, *scales], [*frozen, *network.module.buffers()]
