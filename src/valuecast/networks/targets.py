"""The parts of a learner that apply to any differentiable function: targets and step sizes."""

from typing import NamedTuple

import numpy as np

from valuecast.errors import SettingError
from valuecast.jit import kernel
from valuecast.learners import TD, Learner, MonteCarlo, NStepTD
from valuecast.learners.base import Block
from valuecast.learners.step_sizes import Pace
from valuecast.returns import Returns, fill_returns
from valuecast.validation import Floats


class Rule(NamedTuple):
    """Move toward n-step returns. TD(λ) has n = 1, and propagates errors to earlier states."""

    n: int
    lam: float
    schedule: Pace


def as_rule(learner: Learner) -> Rule:
    if not isinstance(learner, MonteCarlo | NStepTD | TD):
        learner_name = type(learner).__name__
        raise SettingError(
            t"{learner_name} needs a value that is linear in its weights, and a network's is "
            t"not. Use MonteCarlo, TD or NStepTD, or use this learner in LinearValue.",
            code="learner.requires_linear_value",
        )
    if learner.needs_binary:
        raise SettingError(
            t"Replacing traces need a linear value on binary features, and a network's gradient is "
            t'not binary. Use traces="accumulating".',
            code="traces.nonbinary_gradient",
        )
    lam = float(learner.lam) if isinstance(learner, TD) else 0.0
    return Rule(learner.lookahead, lam, learner.pace)


def allocate_returns(prediction_count: int, row_count: int) -> Returns:
    """Returns with a column for each prediction. All columns share the bootstrap indices."""
    rewards, discounts = np.zeros((2, row_count, prediction_count))
    return Returns(rewards, discounts, np.zeros(row_count, np.int64))


@kernel
def fill_targets(out: Returns, block: Block, gammas: Floats, n: int, start: int, stop: int) -> None:
    if n == 1:  # One-step targets need no sums, so one pass fills all predictions.
        for t in range(start, stop):
            out.bootstrap_index[t] = t + (block.ends[t] == 0)
            rewards, discounts, discount = (
                out.reward_sum[t],
                out.bootstrap_discount[t],
                block.discounts[t],
            )
            for k in range(len(gammas)):
                rewards[k], discounts[k] = block.rewards[t, k], gammas[k] * discount
        return
    for k in range(len(gammas)):
        column = Returns(out.reward_sum[:, k], out.bootstrap_discount[:, k], out.bootstrap_index)
        rewards_k = block.rewards[:, k]
        fill_returns(column, rewards_k, block.discounts, block.ends, gammas[k], n, start, stop)
