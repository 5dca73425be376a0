"""Discounted sums of rewards: over the next n steps, or to the end of the episode."""

from functools import partial
from typing import NamedTuple

import numpy as np

from valuecast.errors import DataError
from valuecast.jit import compact_helper, kernel, signed, unsigned
from valuecast.lanes import Number, Numbers
from valuecast.trajectories import CUT_OFF, Ends, Trajectories
from valuecast.validation import Floats, Ints

WHOLE_EPISODE = 2**62
"""A number of steps that no episode reaches."""
NEGLIGIBLE = 1e-200
"""What decays below this is set to zero, because arithmetic on subnormal numbers is slow."""


class Returns(NamedTuple):
    """For each row t, its return as `reward_sum + bootstrap_discount * v(bootstrap_index)`."""

    reward_sum: Numbers
    bootstrap_discount: Numbers
    bootstrap_index: Ints


def has_finite_sum(data: Trajectories, gamma: float) -> bool:
    """Whether anything ever discounts the rewards: γ, a step's own discount, or a termination."""
    return bool(gamma < 1 or data.n_terminated or (data.discounts < 1).any())


def require_finite_sum(
    is_finite: bool,
    remedy: str = "Use a gamma below 1, or mark the episodes that really end as terminated.",
) -> None:
    """Raise unless the return is finite. A caller may give a `remedy` that names its options."""
    if not is_finite:
        raise DataError(
            t"With gamma=1 and no episode that terminates, the rewards have no finite sum to "
            t"learn. {remedy}",
            code="return.unbounded",
        )


def check_finite_sum(data: Trajectories, gamma: float) -> None:
    require_finite_sum(has_finite_sum(data, gamma))


def compute_realised_returns(data: Trajectories, gamma: float, prediction: int = 0) -> Returns:
    """Each row's return to the end of its episode, for one column of the rewards.

    `bootstrap_discount` is the remaining discount at a truncation, and 0 if it terminated.
    """
    n = len(data.ends)
    returns = Returns(np.zeros(n), np.ones(n), np.arange(n))
    ends = data.ends.copy()
    if data.is_open:
        ends[-1] = CUT_OFF
    rewards = data.rewards if data.rewards.ndim == 1 else data.rewards[:, prediction].copy()
    _fill_episode_returns(returns, rewards, data.discounts, ends, float(gamma))
    return returns


@kernel
def _fill_episode_returns(
    out: Returns, rewards: Floats, discounts: Floats, ends: Ends, gamma: float
) -> None:
    fill_returns(out, rewards, discounts, ends, gamma, WHOLE_EPISODE, 0, len(ends))


@partial(compact_helper, forceinline=False)
def fill_returns(
    out: Returns,
    rewards: Numbers,
    discounts: Floats,
    ends: Ends,
    gamma: Number,
    n: int,
    start: int,
    stop: int,
) -> None:
    """The n-step returns of the rows from `start` to `stop`, in a time that does not depend on n.

    Each of these rows must be followed by n more, or by the end of its episode. Rows are taken n
    at a time. Their windows all cover one pivot, so each is a sum running back from the pivot plus
    one running forward. Nothing is subtracted or divided, so rounding errors do not accumulate.
    """
    first, stop = signed(start), signed(stop)
    while first < stop:
        last = first
        while last < first + n - 1 and not ends[unsigned(last)]:
            last += 1
        end = ends[unsigned(last)]
        # A terminal state has no row. Any row will do, since the discount left is 0.
        pivot, bootstrap_index = last + (end != CUT_OFF), last + (end == 0)
        _sum_to_pivot(out, rewards, discounts, gamma, first, pivot, bootstrap_index)
        if not end:
            _sum_from_pivot(out, rewards, discounts, ends, gamma, first, pivot, min(pivot, stop))
        first = last + 1


@compact_helper
def _sum_to_pivot(
    out: Returns,
    rewards: Numbers,
    discounts: Floats,
    gamma: Number,
    first: int,
    pivot: int,
    bootstrap_index: int,
) -> None:
    reward_sum: Number = 0.0
    product: Number = 1.0
    for offset in range(pivot - first):
        t = unsigned(pivot - 1 - offset)
        discount = gamma * discounts[t]
        out.reward_sum[t] = reward_sum = rewards[t] + discount * reward_sum
        out.bootstrap_discount[t] = product = discount * product
        out.bootstrap_index[t] = bootstrap_index
        if offset & 63 == 63:
            product *= product > NEGLIGIBLE


@compact_helper
def _sum_from_pivot(
    out: Returns,
    rewards: Numbers,
    discounts: Floats,
    ends: Ends,
    gamma: Number,
    first: int,
    pivot: int,
    stop: int,
) -> None:
    """Extend the return of each row after `first` by one more step, until the episode ends."""
    reward_sum: Number = 0.0
    product: Number = 1.0
    row, is_open = unsigned(pivot), True
    for t in range(unsigned(first + 1), unsigned(stop)):
        if is_open and ends[row] != CUT_OFF:
            reward_sum += product * rewards[row]
            product *= gamma * discounts[row]
            is_open = ends[row] == 0
            row += unsigned(is_open)
        out.reward_sum[t] += out.bootstrap_discount[t] * reward_sum
        out.bootstrap_discount[t] *= product
        out.bootstrap_index[t] = row
