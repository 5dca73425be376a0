"""A target's rewards and discounts along a timeline."""

import numpy as np

from valuecast.automatic.timing import RewardWeights
from valuecast.tables.episodes.timeline import Timeline
from valuecast.tables.targets.protocols import Target
from valuecast.trajectories import End, Trajectories
from valuecast.validation import Floats


def create_transitions(
    target: Target, states: Floats, amounts: Floats, timeline: Timeline
) -> tuple[Trajectories, RewardWeights | None]:
    """`states` are for the rows of `timeline`, and `amounts` for those of its table."""
    amounts, ends = timeline.expand_rows(amounts), timeline.ends
    if target.has_signal:
        ends = np.where(ends, np.uint8(End.CUT_OFF), ends)
    else:
        amounts = np.where(timeline.is_silent, 0.0, amounts)
    is_regular = target.discount_unit == "step"
    has_unit_steps = is_regular and timeline.durations.max() == 1
    durations = 1.0 if has_unit_steps else timeline.durations
    rewards = np.empty(len(ends))
    rewards[:] = target.compute_rewards(amounts, np.roll(amounts, -1), durations)
    if len(rows := np.flatnonzero(ends == End.TERMINATED)):
        final_durations = 0.0 if is_regular else timeline.durations[rows]
        rewards[rows] = target.compute_final_rewards(amounts[rows], final_durations)
    if has_unit_steps:
        return Trajectories.from_validated(states, rewards, ends), None
    if is_regular:
        rewards += target.impute_gap_rewards(amounts, timeline)
    discounting, gap_weights = target.discounting, target.compute_gap_weights(durations)
    weights = RewardWeights(discounting.discount_durations(durations).copy(), gap_weights)
    data = Trajectories.from_validated(
        states, rewards, ends, discounting.compute_factors(durations)
    )
    return data, None if target.discount_unit == "row" else weights
