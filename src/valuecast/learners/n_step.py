"""n-step TD, and gradient Monte Carlo, which is its limit as n grows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from valuecast.jit import kernel
from valuecast.lanes import Number, Numbers
from valuecast.learners.adaptive.bootstrap import clip_next_value
from valuecast.learners.adaptive.offset import center_error
from valuecast.learners.base import Block
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.online import (
    OnlineEstimate,
    OnlineLearner,
    finish_panel,
    monitor_update,
    specialize_shapes,
)
from valuecast.learners.step_sizes import Pace, begin_update, compute_step_size
from valuecast.learners.weights import (
    Weights,
    compute_value,
    end_episode,
    select_panel,
    update_weights,
)
from valuecast.returns import WHOLE_EPISODE, Returns, fill_returns
from valuecast.trajectories import CUT_OFF
from valuecast.validation import check_integer


class _ReturnLearner(OnlineLearner):
    needs_order = True

    def rule(self, estimate: OnlineEstimate, n_rows: int) -> tuple[Any, ...]:
        panels, gammas = estimate.reward_panels, estimate.state["gamma"]
        reward_gammas = panels.zeros(panels.count)
        reward_gammas[...] = gammas[: panels.count, : panels.width]
        sums, discounts = (panels.for_kernel(panels.zeros(n_rows)) for _ in range(2))
        returns = Returns(sums, discounts, np.zeros(n_rows, np.int64))
        settings = (
            estimate.varying_schedule,
            self.lookahead,
            panels.for_kernel(reward_gammas),
            returns,
        )
        return _learn_from_returns, *settings


@dataclass(eq=False, repr=False)
class MonteCarlo(_ReturnLearner):
    """Gradient Monte Carlo (section 9.3): once an episode ends, for each step from first to last,

        w = w + α (G − v(S)) x(S)

    After a cut-off, the last state's value completes the returns. It is taken once, before these
    updates.

    Args:
        step_size: α: a number, a `Decay`, or "auto".
    """

    @property
    def lookahead(self) -> int:
        return WHOLE_EPISODE


@dataclass(eq=False, repr=False)
class NStepTD(_ReturnLearner):
    """n-step semi-gradient TD (section 9.4): n steps after leaving S,

        G = R₁ + γ R₂ + ... + γⁿ⁻¹ Rₙ + γⁿ v(Sₙ)
        w = w + α (G − v(S)) x(S)

    After a cut-off, the last state stands in for Sₙ, with its value taken afresh for each update.

    Args:
        step_size: α: a number, a `Decay`, or "auto".
        n: how many rewards the return holds.
    """

    n: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer(self.n, "n", maximum=10**12)

    @property
    def lookahead(self) -> int:
        return int(self.n)


@kernel
def _learn_from_returns(
    panels: Weights,
    block: Block,
    schedule: Pace | None,
    n: int,
    gammas: Numbers,
    returns: Returns,
    start: int,
    stop: int,
) -> bool:
    """`gammas` has an entry for each of the estimate's `reward_panels`."""
    panels, block = specialize_shapes(panels, block, schedule)
    has_diverged = False
    for k in range(panels.first_panel, panels.stop_panel):
        w = select_panel(panels, k)
        rewards, gamma = block.rewards[:, k], w.state.gamma
        if k < len(gammas):
            fill_returns(returns, rewards, block.discounts, block.ends, gammas[k], n, start, stop)
        bootstrap_row = -1
        bootstrap_value: Number = 0.0
        for t in range(start, stop):
            if block.ends[t] != CUT_OFF:
                # Monte Carlo reads the last state's value once for each episode.
                is_value_cached = n == WHOLE_EPISODE and bootstrap_row == returns.bootstrap_index[t]
                bootstrap_row, bootstrap_discount = (
                    returns.bootstrap_index[t],
                    returns.bootstrap_discount[t],
                )
                reward_sum, discount = returns.reward_sum[t], gamma * block.discounts[t]
                begin_update(w, schedule, block, t, bootstrap_row)
                alpha = compute_step_size(w, schedule, block, t, bootstrap_row, 0.0)
                if not is_value_cached:
                    bootstrap_value = compute_value(w, block, bootstrap_row)
                value = compute_value(w, block, t)
                last_value = clip_next_value(
                    w, schedule, block, bootstrap_row, 0.0, rewards[t], bootstrap_value
                )

                target = reward_sum + bootstrap_discount * last_value  # G
                error = center_error(
                    w, schedule, target - value, discount, bootstrap_discount, n, 0.0
                )
                update_weights(w, block, t, alpha * error)  # w = w + α (G − v(S)) x(S)

                monitor_update(w, schedule, block, t, reward_sum, discount, error, value)
            if is_rarely_true(block.ends[t]):
                end_episode(w, block, t)
        has_diverged |= finish_panel(panels, w, block, start, stop)
    return has_diverged
